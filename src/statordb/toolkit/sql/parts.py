"""Items and Parquet files as rows in DuckDB, and several of those as one table."""

import glob
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow
import pyarrow.parquet

from statordb.model.numbers import DIGITS_MAX
from statordb.model.values import MEMBER_TYPE_OF_SET
from statordb.toolkit.dumping.columns import Columns
from statordb.toolkit.dumping.parquet import write_parquet
from statordb.toolkit.sql.database import Database
from statordb.toolkit.sql.sources import Column, Context, Part
from statordb.toolkit.sql.text import literal

NULL = Column("NULL")
SCRATCH_GROUP_BYTES = 4 << 20
"""Each of DuckDB's threads holds several row groups at a time."""

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")


@contextmanager
def spooling(context: Context, key_types: dict[str, str]) -> Iterator[Columns]:
    with tempfile.TemporaryFile(dir=context.scratch) as file:
        yield Columns(key_types, file)


def spooled_part(context: Context, columns: Columns) -> Part:
    """The items that were gathered, with the columns and types that `dump` would give them."""
    if not (found := columns.close()):
        return blank_rows(columns.count)
    with (path := context.new_path()).open("wb") as file:
        types, _ = write_parquet(file, columns, group_bytes_max=SCRATCH_GROUP_BYTES)
    part = parquet_part(path, types)
    for name, column in found.items():
        typed = NULL if column.is_empty else part.columns[name]
        is_key = name in columns.keys
        part.columns[name] = replace(typed, hides_types=column.hides_types, is_key=is_key)
    return part


def blank_rows(count: int) -> Part:
    return Part(f"range({count})", {})


def parquet_part(path: Path, types: Mapping[str, str]) -> Part:
    """`types` are a companion file's, which tell what a column of text really holds."""
    columns = {}
    for number, field in enumerate(pyarrow.parquet.read_schema(path)):
        kind, sql = types.get(field.name), f"c{number}"
        if kind in ("JSON", "N") and pyarrow.types.is_string(field.type):
            sql += "::JSON"
        elif kind == "NS" and pyarrow.types.is_string(field.type.value_type):
            sql += "::JSON[]"
        columns[field.name] = Column(sql, kind if kind in MEMBER_TYPE_OF_SET else None)
    # By position, since DuckDB renames columns that differ only in case.
    aliases = ", ".join(f"c{number}" for number in range(len(columns)))
    pattern = literal(glob.escape(str(path.absolute())))
    return Part(f"read_parquet({pattern}, hive_partitioning := false) AS t({aliases})", columns)


def types_of(database: Database, part: Part) -> dict[str, str]:
    listed = ", ".join(column.sql for column in part.columns.values()) or "NULL"
    types = database.sql(f"SELECT {listed} FROM {part.relation}").types
    return dict(zip(part.columns, map(str, types), strict=False))


def united(database: Database, parts: Sequence[Part]) -> Part:
    """Left to itself, UNION would round numbers or turn them into text to find a common type."""
    if len(parts) < 2:
        return parts[0] if parts else blank_rows(0)
    types = [types_of(database, part) for part in parts]
    selections: list[list[str]] = [["NULL"] for _ in parts]
    columns = {}
    for number, name in enumerate({name: None for part in parts for name in part.columns}):
        holders = [(part, each[name]) for part, each in zip(parts, types) if name in each]  # noqa: B905
        template = _conversion(database, name, [each for each in holders if each[1] != '"NULL"'])
        for part, selection in zip(parts, selections, strict=True):
            selection.append(f"{template.format(part.columns.get(name, NULL).sql)} AS u{number}")
        found = [part.columns[name] for part, _ in holders]
        hides_types = any(each.hides_types for each in found)
        is_key = any(each.is_key for each in found)
        set_type = next((each.set_type for each in found if each.set_type), None)
        columns[name] = Column(f"u{number}", set_type, hides_types, is_key)
    queries = (
        f"SELECT {', '.join(selection)} FROM {part.relation}"
        for part, selection in zip(parts, selections, strict=True)
    )
    return Part(f"({' UNION ALL '.join(queries)})", columns)


def _conversion(database: Database, name: str, holders: list[tuple[Part, str]]) -> str:
    kinds = {kind for _, kind in holders}
    if len(kinds) < 2 or kinds <= {*_INTEGERS} or kinds == {"FLOAT", "DOUBLE"}:
        return "{}"
    if all(kind.startswith(("TIMESTAMP", "DATE")) for kind in kinds):
        return "{}"
    is_list = all(kind.endswith("[]") for kind in kinds)
    members = {kind.removesuffix("[]") for kind in kinds} if is_list else kinds
    if all(
        kind in _INTEGERS or (kind.startswith("DECIMAL") and kind[-1] == ")") for kind in members
    ):
        scale = max(int(kind[:-1].partition(",")[2] or 0) for kind in members)
        if all(
            _whole_digits(database, part, name, is_list) + scale <= DIGITS_MAX
            for part, _ in holders
        ):
            return f"({{}})::DECIMAL({DIGITS_MAX}, {scale}){'[]' * is_list}"
    return "to_json({})"


def _whole_digits(database: Database, part: Part, name: str, is_list: bool) -> int:
    values = f"SELECT {'unnest' * is_list}({part.columns[name].sql}) AS n FROM {part.relation}"
    (extremes,) = database.execute(f"SELECT min(n), max(n) FROM ({values})").fetchall()
    return max(len(str(abs(int(each or 0))).lstrip("0")) for each in extremes)
