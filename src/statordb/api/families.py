"""Which module registers what. Each loads at its first use, so servers and mocks start fast."""

from functools import cache
from importlib import import_module

OPERATION_MODULES = {
    "batches": "BatchGetItem BatchWriteItem",
    "items": "DeleteItem GetItem PutItem UpdateItem",
    "monitoring": "GetMetricData GetMetricStatistics ListMetrics",
    "queries": "Query Scan",
    "statements": "BatchExecuteStatement ExecuteStatement ExecuteTransaction",
    "streams": "DescribeStream GetRecords GetShardIterator ListStreams",
    "tables.backups.exports": "DescribeExport ExportTableToPointInTime ListExports",
    "tables.backups.imports": "DescribeImport ImportTable ListImports",
    "tables.backups.on_demand": "CreateBackup DeleteBackup DescribeBackup ListBackups",
    "tables.backups.recovery": "DescribeContinuousBackups UpdateContinuousBackups",
    "tables.backups.restores": "RestoreTableFromBackup RestoreTableToPointInTime",
    "tables.create": "CreateTable",
    "tables.delete": "DeleteTable",
    "tables.describe": "DescribeTable",
    "tables.listing": "ListTables",
    "tables.endpoints": "DescribeEndpoints",
    "tables.insights": (
        "DescribeContributorInsights ListContributorInsights UpdateContributorInsights"
    ),
    "tables.quotas": "DescribeLimits",
    "tables.resource_policies": "DeleteResourcePolicy GetResourcePolicy PutResourcePolicy",
    "tables.tags": "ListTagsOfResource TagResource UntagResource",
    "tables.update": "UpdateTable",
    "time_to_live": "DescribeTimeToLive UpdateTimeToLive",
    "transactions": "TransactGetItems TransactWriteItems",
}
ROUTE_MODULES = ("console", "heat", "monitoring", "replication", "sandbox.routes", "sts")

MODULE_OF = {name: module for module, names in OPERATION_MODULES.items() for name in names.split()}


def load_operation(name: str) -> None:
    if name in MODULE_OF:
        _load(MODULE_OF[name])


@cache
def load_routes() -> None:
    for module in ROUTE_MODULES:
        _load(module)


def load_all() -> None:
    """For whoever walks the tables of operations and routes."""
    load_routes()
    for module in OPERATION_MODULES:
        _load(module)


def _load(module: str) -> None:
    import_module(f"statordb.api.{module}")
