"""What these examples share. Install as the README says, start `statordb serve`, and run one:

python examples/patterns/drop_repeats.py [--endpoint-url http://127.0.0.1:8000]
"""

import argparse
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import boto3


@contextmanager
def scratch_table() -> Iterator[tuple[Any, str]]:
    """Give a client and an unused name, and delete the table of that name afterwards."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--endpoint-url", default="http://127.0.0.1:8000")
    # boto3 insists on keys, though a local server asks for none.
    session = boto3.Session(aws_access_key_id="local", aws_secret_access_key="local")
    client = session.client("dynamodb", "us-east-1", endpoint_url=parser.parse_args().endpoint_url)
    table = f"example-{secrets.token_hex(4)}"
    try:
        yield client, table
    finally:
        with suppress(client.exceptions.ResourceNotFoundException):
            client.delete_table(TableName=table)
