"""Move a table of test results off its hot key while the application keeps writing.

    statordb serve --in-memory &
    python examples/rekeying.py [--endpoint-url URL] [--results 5000]

The key (test_id, result_id) sends all of a running test's writes to one partition. The new table is
keyed by result_id, and an index on test_id answers the old queries. Both are deleted at the end.
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Any

import boto3
from boto3.dynamodb.conditions import Key

REGION = "us-east-1"
TESTS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description="Re-key a live table on StatorDB.")
    parser.add_argument("--endpoint-url", default="http://127.0.0.1:8000")
    parser.add_argument("--results", type=int, default=5000, help="how many to start with")
    options = parser.parse_args()
    # boto3 insists on keys, though this server asks for none.
    session = boto3.Session("local", "local", region_name=REGION)
    database = session.resource("dynamodb", endpoint_url=options.endpoint_url)
    old = create_results(database, f"results-{secrets.token_hex(3)}", options.results)
    new = database.Table(f"{old.name}-v2")
    where = old.name, new.name, "--endpoint-url", options.endpoint_url, "--region", REGION
    try:
        migrate_while_writing(old, options.results, where)
        subprocess.run([sys.executable, "-m", "statordb", "verify", *where], check=True)
        of_one_test = {"KeyConditionExpression": Key("test_id").eq("test-0")}
        before = old.query(**of_one_test)["Items"]
        if new.query(IndexName="by_test_id", **of_one_test)["Items"] != before:
            sys.exit("The index does not answer as the old table does.")
        print(f"Switched. The index gives test-0 the same results as before: {len(before)}.")
    finally:
        old.delete()
        with suppress(database.meta.client.exceptions.ResourceNotFoundException):
            new.delete()


def key_of(number: int) -> dict[str, str]:
    return {"test_id": f"test-{number % TESTS}", "result_id": f"result-{number}"}


def create_results(database: Any, name: str, count: int) -> Any:
    roles = {"test_id": "HASH", "result_id": "RANGE"}
    table = database.create_table(
        TableName=name,
        KeySchema=[{"AttributeName": key, "KeyType": role} for key, role in roles.items()],
        AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in roles],
        BillingMode="PAY_PER_REQUEST",
    )
    table.wait_until_exists()
    with table.batch_writer() as writer:
        for number in range(count):
            writer.put_item(Item={**key_of(number), "score": 0})
    return table


def run_application(table: Any, count: int, stopped: threading.Event) -> None:
    random = Random(0)
    while not stopped.wait(0.005):
        key = key_of(random.randrange(2 * count))
        if random.random() < 0.2:
            table.delete_item(Key=key)
        else:
            table.put_item(Item={**key, "score": random.randrange(100)})


def migrate_while_writing(table: Any, count: int, where: tuple[str, ...]) -> None:
    stopped = threading.Event()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        command = [sys.executable, "-m", "statordb", "migrate", *where, "--checkpoints", folder]
        command += ["--key", "result_id,index=test_id", "--quiet", "1"]
        application = pool.submit(run_application, table, count, stopped)
        try:
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as migration:
                for line in migration.stderr or ():
                    print(line, end="", flush=True)
                    if line.startswith("Caught up"):
                        print("The application stops writing.", flush=True)
                        stopped.set()
        finally:
            stopped.set()
        application.result()
    if migration.returncode:
        sys.exit("The migration failed.")


if __name__ == "__main__":
    main()
