"""One try at committing a group of writes: read, decide, and write back all that was read.

MongoDB finds conflicts only between writes. So a record that was only read gets a new time, and an
absent one is inserted and deleted again. The commit then proves that all of it was current, which
is why a refusal commits too.
"""

from collections import deque
from collections.abc import Sequence

from statordb.model.keys import SPACE_BYTES
from statordb.storage.decisions import Decisions, Write
from statordb.storage.mongodb.fences import Tally, move_fences, pass_fence, required
from statordb.storage.mongodb.layout import ALL_FENCE_IDS, Document, id_of, key_of, mark_id
from statordb.storage.mongodb.link import Link
from statordb.storage.mongodb.sequencer import enqueue
from statordb.storage.mongodb.transaction import Aborted, Conflict, Transaction, transaction
from statordb.storage.mongodb.way import RightOfWay, claims_any
from statordb.storage.records import size_of

_GROUP_BYTES_MAX = 4 << 20


async def attempt(
    link: Link,
    way: RightOfWay,
    writes: Sequence[Write],
    fence_id: str,
    now_us: int,
    is_starving: bool,
) -> Decisions:
    """Commit the first of `writes`, or more, or all. The result says which."""
    ids = {key: id_of(key) for write in writes for key in write.reads}
    asks_for: list[bytes] | None = None
    try:
        async with transaction(link) as txn:
            found = await txn.find([fence_id, mark_id(fence_id[0]), *ids.values()])
            fence, mark = required(found.pop(fence_id, None)), found.pop(mark_id(fence_id[0]), None)
            fences, version = [fence], fence["v"]
            group = _decide(writes, found, fences, now_us)
            keys = [*ids, *group.records]
            claim = mark if mark and way.is_in_force(mark, version) else None
            if changes_catalog := group.version != version:
                asks_for = [] if claim is None or claim["k"] else None
                # Its time must come after that of every write so far.
                fences = [*(await txn.find(ALL_FENCE_IDS)).values()]
                group = _decide(writes, found, [fence, *fences], now_us)
            elif claim is None:
                asks_for = keys if is_starving and keys else None
            elif not claim["k"]:
                raise Aborted
            elif claims_any(claim, keys) and not way.is_own(claim):
                raise Conflict
            # Totals need the sizes of the records that are replaced unread.
            if unread := {key: id_of(key) for key in group.records if key not in ids}:
                found |= await txn.find([*unread.values()])
            tally = Tally(fences)
            fleeting = _write_back(txn, group, ids | unread, found, tally)
            if changes_catalog:
                await move_fences(txn, group.version, group.clock_us, tally)
            else:
                await pass_fence(txn, fence, group.clock_us, tally)
            enqueue(txn, group.appends)
            await txn.flush()
            for name in fleeting:
                txn.delete(name)
    except Conflict:
        if asks_for is not None:
            await way.ask(version, asks_for)
        raise
    if mark and (claim is None or changes_catalog or claims_any(mark, keys)):
        way.remove(mark)
    return group


def _decide(
    writes: Sequence[Write], found: dict[str, Document], fences: list[Document], now_us: int
) -> Decisions:
    seen_us = max(int(document["t"]) for document in (*fences, *found.values()))
    records = {key_of(document): document["r"] for document in found.values()}
    group = Decisions(records.get, fences[0]["v"], seen_us)
    group.appends = {}
    waiting = deque(writes)
    while waiting and _size(group) < _GROUP_BYTES_MAX:
        left = len(waiting)
        group.decide(waiting, now_us, len(group.writes) or 1)
        if len(waiting) == left:
            break
    group.clock_us = max(group.clock_us, seen_us + 1)  # Every document must change.
    return group


def _size(group: Decisions) -> int:
    return sum(map(len, filter(None, (*group.records.values(), *group.appends.values()))))


def _write_back(
    txn: Transaction,
    group: Decisions,
    ids: dict[bytes, str],
    found: dict[str, Document],
    tally: Tally,
) -> list[str]:
    """Write every key in `ids`. Return the ids that were inserted only to be deleted."""
    fleeting = []
    for key, name in ids.items():
        old, new = found.get(name), group.records.get(key)
        clock_us = max(group.clock_us, old["t"] + 1) if old else group.clock_us
        if new:
            write = txn.replace if old else txn.insert
            write({"_id": name, "r": new, "t": clock_us}, len(new))
            _count(tally, key, new, 1)
        elif not old:
            txn.insert({"_id": name})
            fleeting.append(name)
        elif key in group.records:
            txn.delete(name)
        else:
            txn.touch(name, clock_us)
            continue
        if old:
            _count(tally, key, old["r"], -1)
    for key, record in group.appends.items():
        _count(tally, key, record, 1)
    return fleeting


def _count(tally: Tally, key: bytes, record: bytes | None, sign: int) -> None:
    if size := size_of(record):
        tally.add(key[:SPACE_BYTES].hex(), sign, sign * size)
