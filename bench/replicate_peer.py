"""The plain boto3 ways to send a log to several regions: last|newest FILE TABLE REGION=URL..."""

import json
import sys
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import Any

import boto3
from boto3.dynamodb.conditions import Attr


def put_if_newest(table: Any, item: dict[str, Any]) -> None:
    is_no_newer = Attr("time").not_exists() | Attr("time").lte(item["time"])
    with suppress(table.meta.client.exceptions.ConditionalCheckFailedException):
        table.put_item(Item=item, ConditionExpression=is_no_newer)


def main(winner: str, path: str, name: str, *regions: str) -> None:
    tables = [
        boto3.resource("dynamodb", region_name=region, endpoint_url=url).Table(name)
        for region, url in (each.split("=") for each in regions)
    ]
    with open(path) as lines, ExitStack() as stack:
        writers = [stack.enter_context(each.batch_writer(["user", "segment"])) for each in tables]
        for line in lines:
            item = json.loads(line, parse_float=Decimal)
            for table, writer in zip(tables, writers, strict=True):
                if winner == "newest":
                    put_if_newest(table, item)
                else:
                    writer.put_item(Item=item)


if __name__ == "__main__":
    main(*sys.argv[1:])
