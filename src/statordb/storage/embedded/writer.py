"""Getting writes into the journal, and the journal into LMDB. Any process may do either."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count, islice, takewhile

import lmdb

from statordb.storage.decisions import Write
from statordb.storage.embedded.bookkeeping import JOURNAL_KEY
from statordb.storage.embedded.group import Group
from statordb.storage.embedded.journal import (
    EMPTIED,
    STRIDE,
    SYNCED,
    WRITTEN,
    Journal,
    Place,
    Records,
)
from statordb.storage.embedded.view import Overlay, View
from statordb.storage.embedded.waiting import RETRY_S, Waiter
from statordb.storage.protocol import Clock

# Every process holds the journal in memory, and a checkpoint a page of LMDB for each record.
GENERATION_BYTES = 8 << 20
GENERATION_RECORDS = 10_000

# Whoever drains a queue steps over all its deletions in each read, until a checkpoint removes them.
_SKIPPED_MAX = 4000

_SLICE_RECORDS = 100


class Writer:
    """Nothing is awaited under the journal's lock, since all of a process's tasks share it."""

    def __init__(
        self, environment: lmdb.Environment, journal: Journal, view: View, waiter: Waiter
    ) -> None:
        self._environment = environment
        self._journal = journal
        self._view = view
        self._waiter = waiter

    def recover(self) -> None:
        """Take in the whole frames that a crash has left. It does no harm beside other writers."""
        journal, view = self._journal, self._view
        while not journal.try_lock():
            time.sleep(RETRY_S)
        try:
            view.follow_to_end()
            journal.marks[WRITTEN] = end = view.read_to.position
            if journal.marks[SYNCED] > end:  # The data file was replaced by an earlier one.
                journal.marks[SYNCED] = journal.marks[EMPTIED] = end
            self._write_again()
        finally:
            journal.unlock()
        if view.unshown and journal.syncs:
            journal.sync(view.shown_to, end)
        while not journal.try_mark_synced(end):
            time.sleep(RETRY_S)
        view.current()

    def fullness(self) -> float:
        """Return how much the journal holds, where 1 calls for a checkpoint."""
        view = self._view
        return max(
            view.read_to.position % STRIDE / GENERATION_BYTES,
            len(view.records) / GENERATION_RECORDS,
            min(view.skipped / _SKIPPED_MAX, 1),
        )

    async def commit(self, waiting: deque[Write], taken: list[Write], clock: Clock) -> None:
        """Move a group of writes to `taken`, and return once it and all that it read is durable."""
        journal, view = self._journal, self._view
        if not journal.try_lock():
            await self._until(journal.try_lock)
        try:
            self._catch_up()
            records = view.records
            if view.unshown:
                records = Overlay(view.unshown, records.__getitem__)
            group = Group(records.__getitem__)
            group.writes = taken
            group.decide(waiting, clock())
            if group.is_accepted:
                self._append(group.with_bookkeeping())
        finally:
            journal.unlock()
        await self._sync()

    async def checkpoint(
        self, waiter: Waiter, give_way: Callable[[], Awaitable[None]], fullness_min: float = 0
    ) -> None:
        """Move the oldest generation into LMDB, ending it first if it is the only one."""
        journal, view = self._journal, self._view
        await self._until(journal.try_lock)
        try:
            view.renew()
            self._catch_up()
            start = view.stored_to
            is_open = 0 < view.read_to.position - start.position < STRIDE
            if is_open and self.fullness() >= fullness_min:
                self._append({})
        finally:
            journal.unlock()
        await self._sync()
        end = start.position + STRIDE
        frames = [*takewhile(lambda frame: frame.next.position <= end, view.shown)]
        if not frames or frames[-1].next.position < end:
            return
        # A dead process's snapshot would keep every freed page from being used again.
        self._environment.reader_check()
        # Only the thread that took LMDB's lock may release it. But `lmdb` drops the GIL in every
        # call, and a thread that filled the transaction itself would queue for it at every key.
        txn = await waiter.run(partial(self._environment.begin, write=True))
        try:
            if Place.unpack(txn.get(JOURNAL_KEY)) == start:
                records = iter(Overlay(frames, txn.get).items())
                while part := dict(islice(records, _SLICE_RECORDS)):
                    apply(txn, part)
                    await give_way()
                txn.put(JOURNAL_KEY, frames[-1].next.pack())
        except BaseException:
            await waiter.run(txn.abort)
            raise
        await waiter.run(txn.commit)
        view.renew()

    async def empty_files(self) -> None:
        """Leave no frames behind if LMDB has them all, so that its file can be replaced alone."""
        journal = self._journal
        await self._until(journal.try_lock)
        try:
            if journal.marks[WRITTEN] == self._view.stored_to.position:
                journal.empty()
        finally:
            journal.unlock()

    async def _until(self, has_succeeded: Callable[[], bool]) -> None:
        for attempt in count():
            if has_succeeded():
                return
            await self._waiter.pause(attempt)

    def _catch_up(self) -> None:
        self._view.current().follow(self._journal.marks[WRITTEN])
        if self._journal.has_failed_sync:
            self._write_again()

    def _append(self, records: Records) -> None:
        self._view.add(self._journal.write(self._view.read_to, records))
        self._journal.marks[WRITTEN] = self._view.read_to.position

    def _write_again(self) -> None:
        """After a failed sync the system takes pages for clean that never reached the disk."""
        for frame in self._view.current().unshown:
            self._journal.write(frame.start, frame.records)
        self._journal.has_failed_sync = False

    async def _sync(self) -> None:
        """Make all the frames that this process knows durable, and then show them to everyone."""
        journal, view = self._journal, self._view
        end = view.read_to.position
        if view.shown_to < end and journal.syncs:
            await self._waiter.run(partial(journal.sync, view.shown_to, end))
        if not journal.try_mark_synced(end):
            await self._until(partial(journal.try_mark_synced, end))
        view.current()


def apply(txn: "lmdb.Transaction[bytes]", records: Records) -> None:
    txn.cursor().putmulti([(key, record) for key, record in records.items() if record])
    for key, record in records.items():
        if record is None:
            txn.delete(key)
