"""Copying a data folder while servers write to it."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import lmdb

from statordb.storage.embedded.bookkeeping import JOURNAL_KEY
from statordb.storage.embedded.folder import (
    DATA_FILE,
    map_folder,
    mark,
    open_environment,
    read_journal,
)
from statordb.storage.embedded.inspection import inspect_folder
from statordb.storage.embedded.journal import Place
from statordb.storage.embedded.view import Overlay, View
from statordb.storage.embedded.writer import apply
from statordb.storage.protocol import DamagedData, StoreError


def copy_folder(folder: Path, destination: Path) -> int:
    """Make `destination` a data folder that holds one snapshot, and return its size in bytes.

    It appears whole, verified and durable, or not at all. Raises `StoreError`.
    """
    try:
        if not (folder / DATA_FILE).exists():
            raise StoreError(f"There is no StatorDB database in {folder}.")
        destination = destination.resolve()
        if destination.exists() and any(destination.iterdir()):
            raise StoreError(f"{destination} is not empty; name a new folder.")
        if destination.is_relative_to(folder.resolve()):
            raise StoreError(f"{destination} is inside the data folder; name a safer place.")
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The draft is inside, since the destination may be a mount point.
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=destination))
        try:
            _copy(folder, draft)
            (draft / DATA_FILE).replace(destination / DATA_FILE)
        finally:
            shutil.rmtree(draft)
        mark(destination, sync=True)
        return (destination / DATA_FILE).stat().st_size
    except (OSError, lmdb.Error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise StoreError(f"Cannot copy {folder} to {destination}: {reason}.") from error


def _copy(folder: Path, draft: Path) -> None:
    with open_environment(folder) as environment, closing(read_journal(environment)) as journal:
        view = View(environment, journal)
        view.follow_to_end()
        environment.copy(str(draft), compact=True, txn=view.snapshot)
    with map_folder(draft) as environment, environment.begin(write=True) as txn:
        apply(txn, Overlay(view.unshown, txn.get))
        if txn.get(JOURNAL_KEY):  # So that no frame of the original can be replayed onto the copy.
            txn.put(JOURNAL_KEY, Place.fresh(view.read_to.position).pack())
    (draft / DATA_FILE).chmod(0o600)  # It holds the access keys.
    with (draft / DATA_FILE).open("rb+") as file:
        os.fsync(file.fileno())
    if damage := inspect_folder(draft).damage:
        raise DamagedData(f"The copy of {folder} is unsound, and was not kept. {damage[0]}")
