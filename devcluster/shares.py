"""How data and work are shared among the shards."""

from collections import Counter
from typing import Any

from pymongo import MongoClient

from devcluster.clusters import ShardedCluster


def records_by_shard(url: str, pattern: str = "^[^/]*$") -> Counter[str]:
    """Count the documents whose ids match, by default the records. Moved ones count only once."""
    with MongoClient[dict[str, Any]](url) as client:
        plan = client.get_default_database().records.find({"_id": {"$regex": pattern}}).explain()
    shards = plan["executionStats"]["executionStages"]["shards"]
    return Counter({shard["shardName"]: shard["nReturned"] for shard in shards})


def documents_handled(cluster: ShardedCluster) -> Counter[str]:
    """Count the documents that each shard's primary has read out or written since it started."""
    counts = Counter[str]()
    for shard in cluster.shards:
        metrics = shard.primary().command("serverStatus")["metrics"]["document"]
        counts[shard.name] = sum(metrics.values())
    return counts
