"""Why 2,000 write units were not enough for 300 writes a second, and what cures it.

    python examples/hot_partition.py [--seconds 3]

A table of test results has grown to 400 GB, and so to 64 partitions. Its partition key is the
test, and one test takes most of the writes. This starts a server for each capacity mode, gives an
empty table that many partitions with a tag, and offers it 300 writes a second.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.config import Config

STATORDB = (sys.executable, "-m", "statordb")
REGION = "us-east-1"
WRITES_PER_S = 300
BATCH = 10


def one_key(number: int) -> str:
    return "checkout-test"


def spread_keys(number: int) -> str:
    return f"result-{number}"


def main() -> None:
    parser = argparse.ArgumentParser(description="A hot partition, reproduced on StatorDB.")
    parser.add_argument("--seconds", type=int, default=3, help="how long each load lasts")
    seconds = max(2, parser.parse_args().seconds)
    print(f"2,000 write units, 64 partitions, {WRITES_PER_S} writes a second offered.\n")
    with server("classic") as url:
        compare(url, "classic", seconds)
        print("\nEach partition has 2,000 / 64 = 31 units. `statordb heat` finds the key:\n")
        sys.stdout.flush()
        heat = "heat", "one_key", "--endpoint-url", url, "--region", REGION
        subprocess.run([*STATORDB, *heat], check=True)
    print("\nToday's DynamoDB lends a partition what the others leave, up to 1,000 units:\n")
    with server("adaptive") as url:
        compare(url, "adaptive", seconds)


def compare(url: str, mode: str, seconds: int) -> None:
    # With retries, throttling would look like slowness. boto3 insists on keys.
    client = boto3.client(
        "dynamodb",
        endpoint_url=url,
        region_name=REGION,
        aws_access_key_id="local",
        aws_secret_access_key="local",
        config=Config(retries={"total_max_attempts": 1}),
    )
    for key_of in (one_key, spread_keys):
        create_table(client, key_of.__name__)
        rate = offer(client, key_of.__name__, key_of, seconds)
        print(f"{mode}, {key_of.__name__.replace('_', ' ')}: {rate:.0f} writes a second get in")


def create_table(client: Any, name: str) -> None:
    client.create_table(
        TableName=name,
        KeySchema=[
            {"AttributeName": "pk", "KeyType": "HASH"},
            {"AttributeName": "run", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[
            {"AttributeName": "pk", "AttributeType": "S"},
            {"AttributeName": "run", "AttributeType": "N"},
        ],
        ProvisionedThroughput={"ReadCapacityUnits": 100, "WriteCapacityUnits": 2000},
        Tags=[{"Key": "statordb:partitions", "Value": "64"}],
    )


def offer(client: Any, table: str, key_of: Callable[[int], str], seconds: int) -> float:
    """Return the rate that got in, leaving out the first second, which spends the burst."""
    started, accepted = time.monotonic(), 0
    for first in range(0, seconds * WRITES_PER_S, BATCH):
        time.sleep(max(0, started + first / WRITES_PER_S - time.monotonic()))
        items = [
            {"pk": {"S": key_of(n)}, "run": {"N": str(n)}} for n in range(first, first + BATCH)
        ]
        puts = [{"PutRequest": {"Item": item}} for item in items]
        try:
            reply = client.batch_write_item(RequestItems={table: puts})
        except client.exceptions.ProvisionedThroughputExceededException:
            continue
        if first >= WRITES_PER_S:
            accepted += BATCH - len(reply["UnprocessedItems"].get(table, []))
    return accepted / (seconds - 1)


@contextmanager
def server(mode: str) -> Iterator[str]:
    flags = "--in-memory", "--port", "0", "--capacity", mode, "--burst-seconds", "1"
    with subprocess.Popen(
        [*STATORDB, "serve", *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            line = process.stderr.readline() if process.stderr else ""
            if "serving on " not in line:
                sys.exit(f"The server did not start: {line}")
            yield line.partition("serving on ")[2].split()[0]
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
