"""The last changes of a table, from its stream, which outlives it by 24 hours.

A deleted table's stream has an end, so this misses no write, however late or from whom. The last
record of a key gives its final state, whether or not the archive already has it.
"""

import asyncio
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from statordb.model.values import Item, check_item
from statordb.toolkit.client import Client, all_of
from statordb.toolkit.logs.shards import ShardReader, StreamRecord, list_shards
from statordb.toolkit.rotating.archives import canonical

_BATCH_ITEMS = 100
_SHARDS_AT_ONCE = 16
_EMPTY_PAGE_PAUSE_S = 0.2


class LastChanges:
    """Kept in a temporary file, since a stream that was already on may hold a day's writes."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.count = 0
        self._keys = tuple(keys)
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE last (key BLOB PRIMARY KEY, item BLOB)")

    def close(self) -> None:
        self._db.close()

    async def read(self, client: Client, arn: str, *, to_end: bool) -> None:
        """Read each shard after its parent: to its end, or else as far as it has got."""
        done: set[str] = set()
        while left := [s for s in await list_shards(client, arn) if s["ShardId"] not in done]:
            unread = {shard["ShardId"] for shard in left}
            ready = [s["ShardId"] for s in left if s.get("ParentShardId") not in unread]
            readers = [ShardReader(client, arn, shard) for shard in ready[:_SHARDS_AT_ONCE]]
            await all_of(self._read_shard(reader, to_end) for reader in readers)
            done.update(ready[:_SHARDS_AT_ONCE])

    def applied_to(self, batches: Iterable[list[Item]]) -> Iterator[list[Item]]:
        for batch in batches:
            yield [item for item in batch if not self._has(item)]
        rows = self._db.execute("SELECT item FROM last WHERE item IS NOT NULL")
        while some := rows.fetchmany(_BATCH_ITEMS):
            yield [canonical(text) for (text,) in some]

    async def _read_shard(self, reader: ShardReader, to_end: bool) -> None:
        while not reader.has_ended and (to_end or not reader.has_reached_present):
            records = await reader.read()
            self.count += len(records)
            self._db.executemany("REPLACE INTO last VALUES (?, ?)", map(self._row, records))
            if to_end and not records and not reader.has_ended:
                await asyncio.sleep(_EMPTY_PAGE_PAUSE_S)

    def _row(self, record: StreamRecord) -> tuple[bytes, bytes | None]:
        check_item(record.keys)
        image = record.new_image
        return self._key(record.keys), msgspec.json.encode(image) if image else None

    def _has(self, item: Item) -> bool:
        return bool(
            self._db.execute("SELECT 1 FROM last WHERE key = ?", [self._key(item)]).fetchone()
        )

    def _key(self, item: Item) -> bytes:
        return msgspec.json.encode([item[name] for name in self._keys])
