"""Taking one sealed period from its table to its archive.

    sealed -> archived -> dropping -> dropped

No seal is certain: a policy spreads slowly on AWS, a server without keys ignores it, and a write
may be in flight. So the drop does not rest on the seal, but on this: from `dropping` on, the
ledger names a file that equalled a consistent scan, and a stream that was on before that scan
began. The file and the stream together are the table, whenever and by whichever run it is
deleted. Each step is a conditional write over the revision that it started from.
"""

import asyncio
import posixpath
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

from msgspec.json import decode
from msgspec.structs import replace

from statordb.model.values import Item
from statordb.toolkit.errors import Refused, ToolkitError
from statordb.toolkit.logs.shards import StreamLost
from statordb.toolkit.rotating import sealing, throughput
from statordb.toolkit.rotating.archives import Archives, Contents, contents_of
from statordb.toolkit.rotating.books import Books, Overtaken
from statordb.toolkit.rotating.last_changes import LastChanges
from statordb.toolkit.scanner import Page, scan
from statordb.toolkit.series.ledger import Archive, Seal, Series
from statordb.toolkit.series.periods import Period
from statordb.toolkit.tables import Table, find_table

_COPIES_MAX = 2
_LOOKS_MAX = 720
# A stream keeps 24 hours. The rest is for clocks that differ, and for the drop itself.
_STREAM_KEEPS_S = 23 * 3600


class Retirement:
    def __init__(
        self,
        books: Books,
        archives: Archives,
        series: Series,
        period: Period,
        seal: Seal,
        pacing: tuple[float | None, float | None],
        on_progress: Callable[[str], None],
    ) -> None:
        self.seal = seal
        self._books, self._client, self._archives = books, books.client, archives
        self._series, self._period, self._name = series, period, series.table_of(period)
        self._pacing = pacing
        self._on_progress = on_progress

    async def close_table(self, place: str, *, to_drop: bool) -> None:
        async with self._unless_overtaken(place):
            table = await self._table()
            await sealing.deny_writes(self._client, table)
            if to_drop:
                await sealing.start_witness(self._client, table)

    async def archive(self, place: str, *, to_drop: bool) -> Archive:
        """Have the ledger name a file in `place` that equals the table now."""
        async with self._unless_overtaken(place):
            table = await self._table()
            stream = sealing.witness_of(table)
            if to_drop and not stream:
                raise ToolkitError("Its stream was turned off, and a drop needs it.")
            if warmer := throughput.warming(table, self._series.definition):
                table = await sealing.update(self._client, self._name, **warmer)
            archive = await self._equal_file(table, place)
            # On AWS a table that is being deleted still answers, with who knows how much.
            if sealing.witness_of(await self._table()) != stream:
                raise ToolkitError("Its stream was changed during the scan.")
            if to_drop:
                await self._advance(state="dropping", archive=archive, stream=stream)
            else:
                await self._advance(state="archived", archive=archive)
        await self._sweep(place)
        return archive

    async def drop(self) -> None:
        try:
            await self._client.call("DeleteTable", TableName=self._name)
        except Refused as error:
            if error.code != "ResourceNotFoundException":
                raise

    async def finish(self) -> bool:
        """Complete the archive of a table that is going or gone. Return whether it changed."""
        if (before := self.seal.archive) is None:
            raise ToolkitError("It has no archive.")
        place = posixpath.dirname(before.file)
        async with self._unless_overtaken(place):
            await self._wait_until_gone()
            archive, is_whole = await self._with_last_changes(before)
            await self._advance(archive=archive)
        # While the state still says that there is work, so that a kill leaves no litter.
        await self._sweep(place)
        await self._advance(state="dropped")
        if not is_whole:
            raise ToolkitError("Its stream has expired, so a write past the seal may be missing.")
        return archive != before

    async def _with_last_changes(self, archive: Archive) -> tuple[Archive, bool]:
        """Also say whether the stream still reached back to the archive's scan."""
        if not self.seal.stream:
            return archive, True
        with closing(LastChanges(self._series.keys)) as changes:
            try:
                await changes.read(self._client, self.seal.stream)
                is_whole = time.time() - archive.scanned_at < _STREAM_KEEPS_S
            except (StreamLost, Refused) as error:
                if isinstance(error, Refused) and error.code != "ResourceNotFoundException":
                    raise
                is_whole = False
            if changes.count:
                archive = await asyncio.to_thread(self._amended, archive, changes)
        return archive, is_whole

    @asynccontextmanager
    async def _unless_overtaken(self, place: str) -> AsyncIterator[None]:
        """A run that has fallen behind fails in many ways. It clears its files and gives way."""
        try:
            yield
        except (ToolkitError, OSError) as error:
            if await self._books.read(self._period.label, Seal) == self.seal:
                raise
            await self._sweep(place)
            raise Overtaken(f"Another run is at work on {self._name}.") from error

    async def _equal_file(self, table: Table, place: str) -> Archive:
        earlier = self.seal.archive
        if earlier and posixpath.dirname(earlier.file) == place:
            held = None
            with suppress(ToolkitError, OSError):  # The table is still there to mend it from.
                held = await asyncio.to_thread(self._archives.contents, earlier.file)
            if held and (archive := await self._verified(table, earlier.file, held)):
                return archive
        for _ in range(_COPIES_MAX):
            file = self._archives.new_file(place, self.seal)
            with self._archives.writing(table.definition()) as draft:
                await self._scan(table, "Archiving", draft.columns.add_page)
                await asyncio.to_thread(draft.save, file)
            held = await asyncio.to_thread(self._archives.contents, file)
            if archive := await self._verified(table, file, held):
                return archive
            await self._advance()  # A new revision, so that the file can be swept.
            await self._sweep(place)
        raise ToolkitError(
            "It keeps differing from its archive, so it stays: something may still write to it."
        )

    async def _verified(self, table: Table, file: str, held: Contents) -> Archive | None:
        started, found = time.time(), Contents()
        await self._scan(
            table, "Verifying", lambda page: found.add_raw(map(decode, page.raw_items()))
        )
        if found != held:
            return None
        return Archive(file=file, items=held.items, digest=held.digest, scanned_at=started)

    async def _scan(self, table: Table, doing: str, take: Callable[[Page], None]) -> None:
        request = {"TableName": self._name, "ConsistentRead": True}
        count = 0
        async with scan(self._client, request, pace=table.pace("Read", *self._pacing)) as pages:
            async for page in pages:
                if page.count:
                    take(page)
                    count += page.count
                    self._on_progress(f"{doing} {self._name}: {count:,} items")

    def _amended(self, archive: Archive, changes: LastChanges) -> Archive:
        archives, held = self._archives, Contents()

        def held_batches() -> Iterator[list[Item]]:
            for batch in archives.read(archive.file):
                held.add(batch)
                yield batch

        final = contents_of(changes.applied_to(held_batches()))
        if held.digest != archive.digest:
            raise ToolkitError(f"{archive.file} has changed since it was verified.")
        if final == held:
            return archive
        file = archives.new_file(posixpath.dirname(archive.file), self.seal)
        with archives.writing(archives.definition(archive.file)) as draft:
            for batch in filter(None, changes.applied_to(archives.read(archive.file))):
                draft.columns.add(batch)
            draft.save(file)
        if archives.contents(file) != final:
            raise ToolkitError(f"{file} does not read back as it was written.")
        return replace(archive, file=file, items=final.items, digest=final.digest)

    async def _table(self) -> Table:
        table = await sealing.at_rest(self._client, self._name)
        if not self.seal.is_about(table):
            raise ToolkitError("It was made again after it was sealed, so it is left alone.")
        return table

    async def _wait_until_gone(self) -> None:
        """AWS may take writes until then."""
        looks = 0
        while self.seal.is_about(await find_table(self._client, self._name)):
            looks += 1
            if looks > _LOOKS_MAX:
                raise ToolkitError("It is still there after its deletion: run again within a day.")
            await asyncio.sleep(self._client.retries.pause_s(looks))

    async def _advance(self, **changes: Any) -> None:
        self.seal = await self._books.store(self._period.label, replace(self.seal, **changes))

    async def _sweep(self, place: str) -> None:
        files = await asyncio.to_thread(self._archives.files, place)
        if seal := await self._books.read(self._period.label, Seal):
            await asyncio.to_thread(self._archives.sweep, files, seal, seal == self.seal)
