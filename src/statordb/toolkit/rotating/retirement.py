"""Taking one sealed period from its table to its archive.

    sealed -> archived -> dropping -> dropped

No seal is certain: a policy spreads slowly on AWS, a server without keys ignores it, and a write
may be in flight. So the drop does not rest on the seal, but on this: from `dropping` on, the
ledger names a file that equalled a consistent scan, and a stream that was on before that scan
began. The file and the stream together are the table, whenever and by whichever run it is
deleted. The stream lasts only a day, so the drop also waits until it shows nothing that the file
lacks. Each step is a conditional write over the revision that it started from.
"""

import asyncio
import posixpath
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from msgspec.structs import replace

from statordb.toolkit.errors import Refused, ToolkitError
from statordb.toolkit.logs.shards import StreamLost
from statordb.toolkit.pacing import Pace
from statordb.toolkit.rotating import sealing, throughput
from statordb.toolkit.rotating.archives import Archives, Contents, canonical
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


@dataclass(frozen=True)
class Means:
    """What all the retirements of one run share."""

    books: Books
    archives: Archives
    series: Series
    pace: Callable[[Table], Pace]
    on_progress: Callable[[str], None]


class Retirement:
    def __init__(self, means: Means, period: Period, seal: Seal) -> None:
        self.seal = seal
        self._means, self._client, self._archives = means, means.books.client, means.archives
        self._label, self._name = period.label, means.series.table_of(period)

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
            if warmer := throughput.warming(table, self._means.series.definition):
                table = await sealing.update(self._client, self._name, **warmer)
            archive = await self._equal_file(table, place, stream if to_drop else None)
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
        with closing(LastChanges(self._means.series.keys)) as changes:
            try:
                await changes.read(self._client, self.seal.stream, to_end=True)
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
            if await self._means.books.read(self._label, Seal) == self.seal:
                raise
            await self._sweep(place)
            raise Overtaken(f"Another run is at work on {self._name}.") from error

    async def _equal_file(self, table: Table, place: str, stream: str | None) -> Archive:
        earlier = self.seal.archive
        if earlier and posixpath.dirname(earlier.file) == place:
            held = None
            with suppress(ToolkitError, OSError):  # The table is still there to mend it from.
                held = await asyncio.to_thread(self._archives.contents, earlier.file)
            if held and (archive := await self._verified(table, stream, earlier.file, held)):
                return archive
        for _ in range(_COPIES_MAX):
            file, definition = self._archives.new_file(place, self.seal), table.definition()
            with self._archives.draft(definition) as draft:
                await self._scan(table, "Archiving", draft.add_page)
                held = await asyncio.to_thread(self._archives.save, draft, definition, file)
            if archive := await self._verified(table, stream, file, held):
                return archive
            await self._advance()  # A new revision, so that the file can be swept.
            await self._sweep(place)
        raise ToolkitError(
            "It keeps differing from its archive, so it stays: something may still write to it."
        )

    async def _verified(
        self, table: Table, stream: str | None, file: str, held: Contents
    ) -> Archive | None:
        """The `stream` shows the writes that landed where the scan had already been."""
        started, found = time.time(), Contents()
        await self._scan(table, "Verifying", lambda p: found.add(map(canonical, p.raw_items())))
        if stream and found == held:
            with closing(LastChanges(self._means.series.keys)) as changes:
                await changes.read(self._client, stream, to_end=False)
                if changes.count:
                    found = await asyncio.to_thread(self._contents_after, changes, file)
        if found != held:
            return None
        return Archive(file=file, items=held.items, digest=held.digest, scanned_at=started)

    async def _scan(self, table: Table, doing: str, take: Callable[[Page], object]) -> None:
        request = {"TableName": self._name, "ConsistentRead": True}
        count = 0
        async with scan(self._client, request, pace=self._means.pace(table)) as pages:
            async for page in pages:
                if page.count:
                    take(page)
                    count += page.count
                    self._means.on_progress(f"{doing} {self._name}: {count:,} items")

    def _contents_after(self, changes: LastChanges, file: str) -> Contents:
        return Contents().add(chain.from_iterable(changes.applied_to(self._archives.read(file))))

    def _amended(self, archive: Archive, changes: LastChanges) -> Archive:
        archives = self._archives
        final = self._contents_after(changes, archive.file)
        if final.digest == archive.digest:
            return archive
        if archives.contents(archive.file).digest != archive.digest:
            raise ToolkitError(f"{archive.file} has changed since it was verified.")
        file = archives.new_file(posixpath.dirname(archive.file), self.seal)
        with archives.draft(definition := archives.definition(archive.file)) as draft:
            for batch in changes.applied_to(archives.read(archive.file)):
                draft.add(batch)
            if archives.save(draft, definition, file) != final:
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
        self.seal = await self._means.books.store(self._label, replace(self.seal, **changes))

    async def _sweep(self, place: str) -> None:
        files = await asyncio.to_thread(self._archives.files, place)
        if seal := await self._means.books.read(self._label, Seal):
            await asyncio.to_thread(self._archives.sweep, files, seal, seal == self.seal)
