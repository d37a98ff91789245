"""Deciding which jobs to step. Whoever owns the clock calls this: a server's loop, or a test."""

import logging

from msgspec import json

from statordb.engine.database import Database
from statordb.engine.jobs import Job, JobMoved, JobRun, StoredJob
from statordb.engine.monitoring.trim import TrimMetrics
from statordb.engine.replicas.feeds import FEED_TAG
from statordb.engine.spaces import JOBS
from statordb.engine.tokens import SweepTokens
from statordb.engine.undo_sweep import SweepUndo
from statordb.model.keys import prefix_span
from statordb.storage.protocol import StaleCatalog, StoreError
from statordb.storage.records import body_of
from statordb.storage.walk import walk

log = logging.getLogger(__name__)

_STANDING_JOBS: list[Job] = [SweepTokens(), SweepUndo(), TrimMetrics()]
"""These run even when they have no record."""

_RETRY_S = 5.0
# A table can have jobs that last as long as it does. These bound the cost of very many idle ones.
_POLLS_PER_S_MAX = 200
_LISTED_PER_S_MAX = 500
_HURRIED_STEPS_MAX = 64
_decode_stored = json.Decoder(StoredJob).decode


def is_feed(key: bytes) -> bool:
    """Such a job's step may wait long for another server."""
    return key.endswith(FEED_TAG.encode())


def is_transfer(key: bytes) -> bool:
    """Say whether a job's steps wait for files or S3, and so should not hold up the others."""
    return key.endswith((b"export", b"import"))


async def hurry(database: Database, job: Job) -> None:
    """Take a new job's first steps at once, with no lease. It never raises."""
    scheduler = Scheduler(database, holder="")
    for _ in range(_HURRIED_STEPS_MAX):
        if not await scheduler.step(job.key):
            return


class Scheduler:
    def __init__(self, database: Database, holder: str) -> None:
        """`holder` is this process's name in leases. With none, it takes and heeds none."""
        self._database = database
        self._holder = holder
        self._wake_us: dict[bytes, int] = {}
        self._listed_version = -1
        self._listed_us = 0

    async def look(self) -> None:
        """Learn which jobs there are: at once after a catalog change, and else now and then."""
        store, now_us = self._database.store, self._database.clock()
        keys = [job.key for job in _STANDING_JOBS]
        try:
            version = await store.catalog_version()
            rested_s = abs(now_us - self._listed_us) / 1e6
            if (
                version == self._listed_version
                and rested_s < len(self._wake_us) / _LISTED_PER_S_MAX
            ):
                return
            keys += [key async for key, _ in walk(store, prefix_span(JOBS), None)]
        except StoreError as error:
            log.error("Background jobs cannot be listed. %s", error)
            return
        self._listed_version, self._listed_us = version, now_us
        self._wake_us = {key: self._wake_us.get(key, 0) for key in keys}

    def due(self) -> list[bytes]:
        now_us = self._database.clock()
        return [key for key, wake_us in self._wake_us.items() if wake_us <= now_us]

    async def step(self, key: bytes) -> bool:
        """Step a job once, and return whether it has more to do at once."""
        try:
            wait_s = await self._step(key)
        except (StaleCatalog, JobMoved):
            await self._database.refresh()
            wait_s = 0
        except StoreError as error:
            log.error("A background job will be tried again. %s", error)
            wait_s = _RETRY_S
        except Exception:
            log.exception("A background job failed, and will be tried again.")
            wait_s = _RETRY_S
        if wait_s is None:
            self._wake_us.pop(key, None)
        else:
            self._wake_us[key] = self._database.clock() + round(wait_s * 1e6)
        return wait_s == 0

    async def run_until_idle(self) -> None:
        """Do all the work that there is by now, whenever the jobs had meant to wake."""
        self._wake_us.clear()
        are_feeds_idle = False
        while True:
            self._listed_version = -1
            await self.look()
            if not (due := self.due()):
                # Any job may have made work for a feed that had had its turn.
                if are_feeds_idle or not (due := [*filter(is_feed, self._wake_us)]):
                    return
                are_feeds_idle = True
            for key in due:
                while await self.step(key):
                    are_feeds_idle = False

    async def _step(self, key: bytes) -> float | None:
        catalog, now_us = self._database.catalog, self._database.clock()
        (record,) = await catalog.store.get([key], catalog.version, True)
        if record is None:
            job = next((job for job in _STANDING_JOBS if job.key == key), None)
            if job is None:
                return None
        else:
            stored = _decode_stored(body_of(record))
            if self._holder not in ("", stored.holder) and now_us < stored.held_until_us:
                return (stored.held_until_us - now_us) / 1e6
            from statordb.engine.job_kinds import decode_job

            job = decode_job(stored.job)
        poll_s = max(1, len(self._wake_us) / _POLLS_PER_S_MAX)
        run = JobRun(catalog, now_us, self._holder, key, record, poll_s, self._database)
        return await job.step(run)
