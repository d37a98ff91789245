"""Fences: a fixed set of documents that each hold the catalog version, a clock and part totals.

A commit writes any one of them, and a catalog change writes them all. So commits seldom conflict
with each other, and always with a catalog change.
"""

from collections import defaultdict
from collections.abc import Iterable

from statordb.storage.mongodb.layout import ALL_FENCE_IDS, Document, among, totals_id
from statordb.storage.mongodb.transaction import Transaction
from statordb.storage.protocol import DamagedData

_SPACES_PER_FENCE_MAX = 32


class Tally(defaultdict[str, list[int]]):
    """A count and a size for each space, named in hex."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        super().__init__(lambda: [0, 0])
        for document in documents:
            for space, (count, size) in document.get("d", {}).items():
                self.add(space, count, size)

    def add(self, space: str, count: int, size: int) -> None:
        totals = self[space]
        totals[0] += count
        totals[1] += size

    def stored(self) -> dict[str, list[int]]:
        return {space: totals for space, totals in self.items() if any(totals)}


def required(document: Document | None) -> Document:
    if document is None:
        raise DamagedData("MongoDB has lost some of the store's own documents.")
    return document


async def pass_fence(txn: Transaction, fence: Document, clock_us: int, tally: Tally) -> None:
    """`tally` includes the fence's own."""
    changes = tally.stored()
    if len(changes) > _SPACES_PER_FENCE_MAX:
        await _move_out(txn, changes)
        changes = {}
    txn.replace({**fence, "t": clock_us, "d": changes})


async def move_fences(txn: Transaction, version: int, clock_us: int, tally: Tally) -> None:
    """`tally` includes that of every fence."""
    await _move_out(txn, tally.stored())
    changes = {"$set": {"v": version, "t": clock_us}, "$unset": {"d": 1}}
    txn.update(among(ALL_FENCE_IDS), changes)


async def _move_out(txn: Transaction, changes: dict[str, list[int]]) -> None:
    found = await txn.find([*map(totals_id, changes)]) if changes else {}
    for space, totals in Tally([{"d": changes}, *found.values()]).items():
        document: Document = {"_id": totals_id(space), "d": {space: totals}}
        if not any(totals):
            txn.delete(document["_id"])
        elif document["_id"] in found:
            txn.replace(document)
        else:
            txn.insert(document)
