"""Reading the shards of a DynamoDB stream."""

import asyncio
from typing import Any

import msgspec

from statordb.model.values import Item
from statordb.toolkit.client import Client
from statordb.toolkit.errors import Refused, ToolkitError
from statordb.toolkit.target import is_aws

# An empty page is not the end: on AWS, many can lie between the start of a shard and its records.
_EMPTY_PAGES_AT_END = 2
_EMPTY_PAGES_AT_FIRST_END_ON_AWS = 300


class StreamLost(ToolkitError):
    def __init__(self, arn: str) -> None:
        super().__init__(
            f"The stream {arn} no longer has all the changes that are needed: "
            "create the target afresh, and it will be filled from the start."
        )


class StreamRecord(msgspec.Struct, rename="pascal", gc=False):
    keys: Item
    sequence_number: str
    approximate_creation_date_time: float
    new_image: Item | None = None
    old_image: Item | None = None


class _Event(msgspec.Struct, gc=False):
    dynamodb: StreamRecord


class _Page(msgspec.Struct, rename="pascal"):
    records: list[_Event] = []
    next_shard_iterator: str | None = None


_decode_page = msgspec.json.Decoder(_Page).decode


async def list_shards(client: Client, arn: str) -> list[dict[str, Any]]:
    shards: list[dict[str, Any]] = []
    request = {"StreamArn": arn}
    while True:
        description = (await client.call("DescribeStream", **request))["StreamDescription"]
        shards += description["Shards"]
        if last := description.get("LastEvaluatedShardId"):
            request["ExclusiveStartShardId"] = last
        elif description["StreamStatus"] == "ENABLING":
            shards, request = [], {"StreamArn": arn}
            await asyncio.sleep(1)
        else:
            return shards


class ShardReader:
    """Reads on `after` a sequence number, or from the oldest record if that is empty."""

    def __init__(self, client: Client, arn: str, shard_id: str, after: str = "") -> None:
        self.shard_id = shard_id
        self.after = after
        self.has_ended = False
        self.is_at_end = False
        """As far as empty pages can tell."""
        self.has_reached_present = False
        """It has given all that the shard held when it was first read."""
        self._client = client
        self._shard = {"StreamArn": arn, "ShardId": shard_id}
        self._iterator: str | None = None
        self._empty_pages = 0
        is_on_aws = is_aws(client.target.url)
        self._empty_at_end = _EMPTY_PAGES_AT_FIRST_END_ON_AWS if is_on_aws else _EMPTY_PAGES_AT_END
        self._probe: str | None = None
        self._present = ""

    async def read(self) -> list[StreamRecord]:
        if not self.has_reached_present and not self._present:
            await self._look_for_present()
        page = None
        while page is None:
            self._iterator = self._iterator or await self._open(
                "AFTER_SEQUENCE_NUMBER" if self.after else "TRIM_HORIZON", self.after
            )
            page = await self._page(self._iterator)
            self._iterator = page.next_shard_iterator if page else None
        records = [event.dynamodb for event in page.records]
        self.after = records[-1].sequence_number if records else self.after
        self.has_ended = self._iterator is None
        self._empty_pages = 0 if records else self._empty_pages + 1
        self.is_at_end = self._empty_pages >= self._empty_at_end
        if self.is_at_end or (self._present and int(self.after or 0) >= int(self._present)):
            self.has_reached_present = True
            self._empty_at_end = _EMPTY_PAGES_AT_END
        return records

    async def skip_to_present(self) -> None:
        while not (self.has_reached_present or self.has_ended or self._present):
            await self.read()
        self.after = max(self.after, self._present, key=lambda number: int(number or 0))

    async def _look_for_present(self) -> None:
        """A busy shard never gives an empty page, and clocks differ, so catch a new record."""
        page = await self._page(self._probe or await self._open("LATEST"))
        self._probe = page.next_shard_iterator if page else None
        if page and page.records:
            self._present = page.records[0].dynamodb.sequence_number

    async def _open(self, kind: str, number: str = "") -> str:
        request = {**self._shard, "ShardIteratorType": kind}
        if number:
            request["SequenceNumber"] = number
        return str(
            msgspec.json.decode(await self._ask("GetShardIterator", request))["ShardIterator"]
        )

    async def _page(self, iterator: str) -> _Page | None:
        """Return None if the iterator has expired."""
        try:
            return _decode_page(await self._ask("GetRecords", {"ShardIterator": iterator}))
        except Refused as refusal:
            if refusal.code == "ExpiredIteratorException":
                return None
            raise

    async def _ask(self, operation: str, request: dict[str, str]) -> bytes:
        try:
            return await self._client.call_raw(operation, msgspec.json.encode(request))
        except Refused as refusal:
            if refusal.code in ("TrimmedDataAccessException", "ResourceNotFoundException"):
                raise StreamLost(self._shard["StreamArn"]) from refusal
            raise
