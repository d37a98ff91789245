"""When to commit and when to checkpoint: in groups behind an event loop, or on the spot."""

import asyncio
import errno
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

import lmdb

from statordb.storage.decisions import Write, answer
from statordb.storage.embedded.journal import JOURNAL_FILES, Journal
from statordb.storage.embedded.view import View
from statordb.storage.embedded.waiting import InThread, OnTheSpot
from statordb.storage.embedded.writer import Writer
from statordb.storage.protocol import Clock, StoreError, StoreUnavailable
from statordb.storage.turns import Turns

_FAULTS = OSError, lmdb.Error, StoreError

_SNAPSHOT_S = 0.02
_CHECKPOINT_S = 1.0
_FULLNESS_MAX = 2.5


def _refusal(error: Exception) -> StoreError:
    if isinstance(error, StoreError):
        return type(error)(*error.args)
    reason = error.strerror if isinstance(error, OSError) else str(error)
    is_full = isinstance(error, lmdb.DiskError) or "MDB_SHORT_WRITE" in str(error)
    if is_full or getattr(error, "errno", None) == errno.ENOSPC:
        reason = "the disk is full"
    return StoreUnavailable(f"The write could not be stored: {reason}.")


class InlineCommitter:
    """Commits each write in the caller's thread, so it needs no event loop.

    It keeps its snapshot until its own next checkpoint, so the folder should be its alone.
    """

    def __init__(self, environment: lmdb.Environment, journal: Journal, clock: Clock) -> None:
        self.view = View(environment, journal, on_snapshot=lambda: None)
        self.writer = Writer(environment, journal, self.view, OnTheSpot())
        self.writer.recover()
        self._clock = clock

    async def submit(self, write: Write) -> Any:
        try:
            if self.writer.fullness() >= 1:
                await self.checkpoint()
            await self.writer.commit(deque([write]), [], self._clock)
        except _FAULTS as error:
            raise _refusal(error) from error
        if write.error:
            raise write.error
        return write.result

    async def checkpoint(self) -> None:
        await self.writer.checkpoint(OnTheSpot(), self.give_way)

    async def give_way(self) -> None:
        """There is nobody else."""

    async def close(self) -> None:
        with suppress(*_FAULTS):  # The journal still has it all.
            for _ in JOURNAL_FILES:
                await self.checkpoint()
            await self.writer.empty_files()


class GroupCommitter:
    """Commits all the writes that are waiting with one sync, while the loop goes on serving."""

    def __init__(self, environment: lmdb.Environment, journal: Journal, clock: Clock) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self._syncs, self._checkpoints = InThread("statordb-sync"), InThread("statordb-checkpoint")
        self.view = View(
            environment, journal, lambda: loop.call_later(_SNAPSHOT_S, self.view.release)
        )
        self.writer = Writer(environment, journal, self.view, self._syncs)
        self.writer.recover()
        self.give_way = Turns().give_way
        self._clock = clock
        self._waiting: deque[Write] = deque()
        self._committing: asyncio.Task[None] | None = None
        self._checkpointing: asyncio.Task[Exception | None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._checkpoint_later()

    def submit(self, write: Write) -> asyncio.Future[Any]:
        write.waiter = waiter = self._loop.create_future()
        self._waiting.append(write)
        if self._committing is None:
            self._committing = self._loop.create_task(self._commit_all())
        return waiter

    async def close(self) -> None:
        while task := self._committing or self._checkpointing:
            await task
        for _ in JOURNAL_FILES:
            await self._checkpoint()
        if self._timer:
            self._timer.cancel()
        with suppress(*_FAULTS):
            await self.writer.empty_files()
        self._syncs.close()
        self._checkpoints.close()

    async def _commit_all(self) -> None:
        writer, waiting = self.writer, self._waiting
        while waiting:
            group: list[Write] = []
            try:
                if (fullness := writer.fullness()) >= 1:
                    checkpoint = self._checkpoint()
                    if fullness >= _FULLNESS_MAX and (failure := await checkpoint):
                        raise failure
                await writer.commit(waiting, group, self._clock)
                answer(group)
            except Exception as error:
                if not group:
                    group += waiting
                    waiting.clear()
                answer(group, partial(_refusal, error))
        self._committing = None
        self._checkpoint_later()

    def _checkpoint_later(self) -> None:
        if self._timer is None and self.view.shown:
            self._timer = self._loop.call_later(_CHECKPOINT_S, self._checkpoint)

    def _checkpoint(self) -> "asyncio.Task[Exception | None]":
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._checkpointing is None:
            self._checkpointing = self._loop.create_task(self._try_checkpoint())
        return self._checkpointing

    async def _try_checkpoint(self) -> Exception | None:
        try:
            await self.writer.checkpoint(self._checkpoints, self.give_way)
        except _FAULTS as error:
            return error
        finally:
            self._checkpointing = None
            self._checkpoint_later()
        return None
