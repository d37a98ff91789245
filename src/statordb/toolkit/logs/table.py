"""A table as a log: first its items, then its stream.

async for chunk in TableLog(target, "orders", follow=True).read(saved_position):
    apply(chunk.records)
    save(chunk.position)

The place in the stream is taken before the copy begins, and the copy reads consistently, so no
change falls between them. A change made during the copy may be seen in both: an item can step
back to an earlier value for a moment, and ends at its last.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import msgspec

from statordb.model.values import Item, item_size
from statordb.toolkit.client import Client, all_of
from statordb.toolkit.errors import ToolkitError
from statordb.toolkit.logs.chunks import Chunk
from statordb.toolkit.logs.shards import ShardReader, StreamLost, StreamRecord, list_shards
from statordb.toolkit.pacing import Pace
from statordb.toolkit.reading import Record
from statordb.toolkit.scanner import ScanPosition, scan
from statordb.toolkit.tables import Table, describe_table
from statordb.toolkit.target import Target

NEW_IMAGE_VIEWS = ("NEW_IMAGE", "NEW_AND_OLD_IMAGES")
RETENTION_HOURS = 24

_POLL_SECONDS = 0.25
_SHARDS_AT_ONCE = 16


class Change(Record, gc=False):
    """A stream's record. A delete's `item` is its key. Copied items are plain `Record`s."""

    old: Item | None = None
    """The item before, if there was one and the stream keeps old images."""


class TablePosition(msgspec.Struct):
    """A stored format: fields may be added, with defaults."""

    stream_arn: str
    as_of: float
    copy: ScanPosition | None
    """None once every item has been copied."""
    reading: dict[str, str] = {}
    """For each shard that has been begun, the last sequence number given, or an empty string."""
    finished: set[str] = set()


def is_copying(position: Any) -> bool:
    return position is None or position["copy"] is not None


def stream_of(table: Table) -> str:
    """Return the ARN of the table's stream, which must have new images."""
    if table.stream_view not in NEW_IMAGE_VIEWS:
        raise ToolkitError(
            f"{table.name} needs a stream of {' or '.join(NEW_IMAGE_VIEWS)}, so that changes made "
            "during the copy are not lost: enable one with UpdateTable."
        )
    return str(table.description["LatestStreamArn"])


@dataclass(frozen=True)
class TableLog:
    target: Target
    table: str
    follow: bool = False
    """Otherwise it ends once it has given the changes made up to the end of the copy."""
    pace: Pace = Pace()  # noqa: RUF009
    """Of the copy's reads."""

    can_reread = True
    repeats_itself = False

    async def read(self, position: Any) -> AsyncGenerator[Chunk, None]:
        async with Client(self.target) as client:
            arn = stream_of(await describe_table(client, self.table))
            if position is None:
                place = await _present(client, arn)
                yield Chunk(self.table, [], msgspec.to_builtins(place, str_keys=True))
            else:
                place = msgspec.convert(position, TablePosition, str_keys=True)
            if place.stream_arn != arn:
                raise StreamLost(place.stream_arn)
            for phase in (self._copy, self._changes):
                async with aclosing(phase(client, place)) as chunks:
                    async for chunk in chunks:
                        chunk.position = msgspec.to_builtins(place, str_keys=True)
                        yield chunk

    async def _copy(self, client: Client, place: TablePosition) -> AsyncGenerator[Chunk, None]:
        if (copy := place.copy) is None:
            return
        request = {"TableName": self.table, "ConsistentRead": True}
        async with scan(client, request, copy, pace=self.pace) as pages:
            async for page in pages:
                copy.pass_over(page)
                place.copy = copy if copy.unfinished else None
                records = [Record(0, 0, 0, item, item_size(item)) for item in page.items()]
                yield Chunk(self.table, records, None)

    async def _changes(self, client: Client, place: TablePosition) -> AsyncGenerator[Chunk, None]:
        readers: dict[str, ShardReader] = {}
        times: dict[str, float] = {}
        must_list = True
        while True:
            if time.time() - place.as_of > 3600 * RETENTION_HOURS:
                raise StreamLost(place.stream_arn)
            if must_list:
                must_list = not await self._begin_shards(client, place)
                for shard_id in place.reading.keys() - readers.keys():
                    after = place.reading[shard_id]
                    readers[shard_id] = ShardReader(client, place.stream_arn, shard_id, after)
                    times[shard_id] = place.as_of
            waiting = list(readers.values())
            while group := waiting[:_SHARDS_AT_ONCE]:
                del waiting[:_SHARDS_AT_ONCE]
                asked_at = time.time()
                pages = await all_of(reader.read() for reader in group)
                for reader, records in zip(group, pages, strict=True):
                    shard_id = reader.shard_id
                    place.reading[shard_id] = reader.after
                    if reader.has_ended:
                        del readers[shard_id], times[shard_id], place.reading[shard_id]
                        place.finished.add(shard_id)
                        must_list = True
                    elif records:
                        times[shard_id] = records[-1].approximate_creation_date_time
                    elif reader.is_at_end:
                        times[shard_id] = asked_at
                    if records:
                        yield Chunk(self.table, list(map(_change, records)), None)
            if must_list:
                await asyncio.sleep(0 if readers else _POLL_SECONDS)
                continue
            place.as_of = min(times.values())
            is_idle = all(reader.is_at_end for reader in readers.values())
            yield Chunk(self.table, [], None, place.as_of, is_caught_up=is_idle)
            if not self.follow and all(each.has_reached_present for each in readers.values()):
                return
            if is_idle:
                await asyncio.sleep(_POLL_SECONDS)

    async def _begin_shards(self, client: Client, place: TablePosition) -> bool:
        """Add the shards whose parents are finished. Return False if a child has yet to appear."""
        shards = await list_shards(client, place.stream_arn)
        parents = {shard["ShardId"]: shard.get("ParentShardId") for shard in shards}
        place.finished &= parents.keys()
        for shard_id, parent in parents.items():
            is_free = parent in place.finished or parent not in {*parents, *place.reading}
            if is_free and shard_id not in place.finished:
                place.reading.setdefault(shard_id, "")
        if place.reading and place.finished <= set(parents.values()):
            return True
        if stream_of(await describe_table(client, self.table)) != place.stream_arn:
            raise StreamLost(place.stream_arn)
        await asyncio.sleep(_POLL_SECONDS)
        return False


async def _present(client: Client, arn: str) -> TablePosition:
    place = TablePosition(arn, time.time(), ScanPosition.start())
    readers = []
    for shard in await list_shards(client, arn):
        if "EndingSequenceNumber" in shard["SequenceNumberRange"]:
            place.finished.add(shard["ShardId"])
        else:
            readers.append(ShardReader(client, arn, shard["ShardId"]))
    for start in range(0, len(readers), _SHARDS_AT_ONCE):
        await all_of(each.skip_to_present() for each in readers[start : start + _SHARDS_AT_ONCE])
    place.reading = {reader.shard_id: reader.after for reader in readers}
    return place


def _change(record: StreamRecord) -> Change:
    item = record.new_image or record.keys
    return Change(0, 0, 0, item, item_size(item), record.new_image is None, None, record.old_image)
