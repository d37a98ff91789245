"""The journal's files. A group of writes is durable once its frame is synced here.

Frames are appended to one of two files. An empty frame ends a *generation*, and the next begins at
the start of the other file, while a checkpoint moves the one that has ended into LMDB.

    journal.0   | 6 | 6 | 6 | end |  what is left of 4      LMDB has all before generation 6.
    journal.1   | 7 | 7 | 7 |  what is left of 5
                        ^   ^
                   synced   written

Each frame holds its own position and the checksum of the frame before it. So the journal ends at
the first that does not follow on, whether a crash tore it or an earlier generation left it there.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack
from io import FileIO
from pathlib import Path

from msgspec import Struct, msgpack

from statordb.storage.embedded import system
from statordb.storage.protocol import DamagedData
from statordb.storage.records import ENVELOPE_BYTES, body_of, rank_of, seal, unpack_size, verify

JOURNAL_FILES = "journal.0", "journal.1"
MARKS_FILE = "journal.marks"
WRITTEN, SYNCED = 0, 1

GENERATION = 1 << 32
"""A position is a generation's number times this, plus an offset in its file."""

_MARKS_BYTES = 16
# A sync that lengthens a file has to write the file system's own records too.
_GROWTH_BYTES = 256 << 10

Records = dict[bytes, bytes | None]
"""None is a deletion."""

_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder().decode


class Place(Struct, gc=False):
    """Where a frame starts."""

    position: int
    link: int
    """The checksum of the frame before."""

    @classmethod
    def of_generation(cls, number: int) -> "Place":
        """The start of a generation has offset 0, which leaves room for its link in one number."""
        link = number % GENERATION
        return cls(number - link, link)


def fresh_start(after: int = 0) -> bytes:
    """Return, as LMDB stores it, the start of a generation that no frame so far can follow."""
    return (after // GENERATION + 1).to_bytes(4) + os.urandom(4)


class Frame(Struct, gc=False):
    start: Place
    records: Records
    next: Place


class Journal:
    def __init__(self, folder: Path, *, syncs: bool) -> None:
        self.folder = folder
        self.syncs = syncs
        self.has_failed_sync = False
        """The system may then have dropped what was unsynced, and would not say so again."""
        with ExitStack() as stack:
            *self._files, marks = (
                stack.enter_context(FileIO(folder / name, "r+", opener=_open_or_create))
                for name in (*JOURNAL_FILES, MARKS_FILE)
            )
            # Touching a hole in a map on a full disk is SIGBUS. Appending harms no other opener.
            if not marks.seek(0, os.SEEK_END):
                with open(folder / MARKS_FILE, "ab") as appended:
                    appended.write(bytes(_MARKS_BYTES))
            shared = stack.enter_context(mmap.mmap(marks.fileno(), _MARKS_BYTES))
            self.marks = stack.enter_context(memoryview(shared).cast("Q"))
            """The positions `WRITTEN` and `SYNCED`, which all processes see."""
            self.close = stack.pop_all().close
        self._marks_file = marks

    def try_lock(self) -> bool:
        """Become the one process that may write."""
        return system.try_lock(self._files[0])

    def unlock(self) -> None:
        system.unlock(self._files[0])

    def try_mark_synced(self, position: int) -> bool:
        """It takes a lock of its own for an instant, since the mark must never move back."""
        if self.marks[SYNCED] < position:
            if not system.try_lock(self._marks_file):
                return False
            self.marks[SYNCED] = max(self.marks[SYNCED], position)
            system.unlock(self._marks_file)
        return True

    def read(self, place: Place) -> Iterator[Frame]:
        """Yield the frames that follow on from a place. Unsynced ones may yet be replaced."""
        while True:
            file = self._file(place.position)
            file.seek(place.position % GENERATION)
            data = file.read(ENVELOPE_BYTES)
            if len(data) < ENVELOPE_BYTES or rank_of(data) != (place.position, place.link):
                return
            data += file.read(min(unpack_size(data)[0], os.fstat(file.fileno()).st_size))
            try:
                verify(data)
            except DamagedData:
                return
            frame = _frame(place, _decode(body_of(data)), data)
            yield frame
            place = frame.next

    def write(self, place: Place, records: Records) -> Frame:
        """Call with the lock. No records make the frame that ends a generation."""
        body = _encode(records)
        end = place.position % GENERATION + len(body) + ENVELOPE_BYTES
        if end >= GENERATION:
            raise OSError(0, "it is larger than 4 GB with its index entries")
        data = seal(body, len(body), place.position, place.link)
        file = self._file(place.position)
        if self.syncs and file.seek(0, os.SEEK_END) < end:
            _write_at(file, end, bytes(_GROWTH_BYTES))
        _write_at(file, end - len(data), data)
        return _frame(place, records, data)

    def sync(self, start: int, end: int) -> None:
        """Make the frames between two positions durable. This blocks, and may run in a thread."""
        if self.has_failed_sync:
            raise OSError(0, "an earlier sync failed")
        try:
            for position in range(start - start % GENERATION, end, GENERATION):
                system.sync(self._file(position))
        except OSError:
            self.has_failed_sync = True
            raise

    def empty(self) -> None:
        """Call with the lock, once LMDB has every frame."""
        for file in self._files:
            file.truncate(0)

    def _file(self, position: int) -> FileIO:
        return self._files[position // GENERATION % 2]


def _open_or_create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    while data:  # A short write gives its reason only when it is continued.
        data = data[file.write(data) :]


def _frame(place: Place, records: Records, data: bytes) -> Frame:
    position = place.position
    end = position + len(data) if records else position - position % GENERATION + GENERATION
    return Frame(place, records, Place(end, int.from_bytes(data[-4:], "little")))
