"""The bulk writer, for a job that may be following one that was killed."""

import time

from statordb.toolkit.pacing import Pace
from statordb.toolkit.writer import BulkWriter
from statordb.toolkit.writes import Write


class RegionWriter(BulkWriter):
    """`on_rejected` gets the whole write, since a table's records have no line to know them by."""

    def distrust(self, writes: list[Write], for_s: float, is_known: bool) -> None:
        """An earlier run's requests for these keys may yet land: see `Backlog.doubt`."""
        self._backlog.doubt(writes, time.monotonic() + for_s, is_known)

    def repace(self, pace: Pace) -> None:
        """A share of a table's units moves with them."""
        self._pacer.pace = pace

    def is_busy(self) -> bool:
        return bool(self._in_flight or self._backlog.queue)

    def raise_if_failed(self) -> None:
        if self._fatal:
            raise self._fatal

    def _reject(self, write: Write, reason: str) -> None:
        self._on_rejected(write, reason)
