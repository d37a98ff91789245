"""Giving DuckDB a view for a name, over what was read of its source."""

from dataclasses import replace

from statordb.toolkit.errors import ToolkitError
from statordb.toolkit.reading.records import repeated_in
from statordb.toolkit.sql.needs import Need
from statordb.toolkit.sql.parts import NULL, types_of, united
from statordb.toolkit.sql.sources import Column, Context, Source
from statordb.toolkit.sql.text import identifier


class View:
    def __init__(self, context: Context, name: str, source: Source, need: Need) -> None:
        self.name = name
        self.need = need
        self.reads = source.reads(need)
        self.columns: dict[str, Column] = {}
        self._context = context
        self._source = source

    def fill(self) -> None:
        database = self._context.database
        part = united(database, [read.fetch() for read in self.reads])
        # An archive has every column, and would hide that a scan beside it asked for a wrong case.
        held = {name.lower() for name, column in part.columns.items() if not column.is_key}
        if held & {name.lower() for name in self.need.names - part.columns.keys()} and self.widen():
            return
        self._relation = part.relation
        self.columns = self._distinct(part.columns)
        for name, kind in types_of(database, replace(part, columns=self.columns)).items():
            # DuckDB would sort JSON as text, and round 5.4 to compare it with 5.
            if kind == "JSON" and name.lower() in self.need.operands:
                raise ToolkitError(
                    f"{name} in {self.name} is JSON, since it holds documents, mixed types or very "
                    "wide numbers: to compare, sort or add its values, give them a type, as in "
                    f"try_cast({name} as double), {name}->>'$' or ({name}->>'field')::double."
                )
        self._create()

    def drop(self) -> None:
        self._context.database.execute(
            f"DROP VIEW IF EXISTS temp.{identifier(self.name)}"
        ).fetchall()

    def lacks(self, name: str) -> bool:
        may_need = self.need.is_every_column or name in self.need.names
        return may_need and name.lower() not in map(str.lower, self.columns)

    def widen(self) -> bool:
        """Read every attribute, if that was not done, since one may be spelled in another case."""
        if all(read.has_every_column for read in self.reads):
            return False
        self.reads = self._source.reads(replace(self.need, is_every_column=True))
        self.fill()
        return True

    def supply(self, name: str) -> bool:
        """Add an empty column, unless it is known that the table has items and none has this."""
        if any(read.is_declared for read in self.reads):
            return False
        has_rows = self._context.database.execute(f"FROM {self._relation} LIMIT 1").fetchall()
        if has_rows and all(read.has_every_row for read in self.reads):
            return False
        self._context.watcher.remark(f"No item that was read of {self.name} has {name}.")
        self.columns[name] = NULL
        self._create()
        return True

    def _create(self) -> None:
        listed = ", ".join(f"{each.sql} AS {identifier(n)}" for n, each in self.columns.items())
        self._context.database.execute(
            f"CREATE OR REPLACE TEMP VIEW {identifier(self.name)} AS "
            f"SELECT {listed or 'NULL AS empty'} FROM {self._relation}"
        ).fetchall()

    def _distinct(self, columns: dict[str, Column]) -> dict[str, Column]:
        """Of attributes that differ only in case, a key keeps its name, else the one spelled."""
        if twice := repeated_in(map(str.lower, self.need.names & columns.keys())):
            raise ToolkitError(
                f"{self.name} has attributes that differ from {twice} only in case, which SQL "
                "cannot tell apart: use one in a query, or map them in an external table."
            )
        taken = {name.lower() for name in columns}
        owners = {name.lower(): name for name in reversed(columns)}
        owners |= {name.lower(): name for name in self.need.names & columns.keys()}
        owners |= {name.lower(): name for name in reversed(columns) if columns[name].is_key}
        distinct = {}
        for name, column in columns.items():
            if owners[name.lower()] != name:
                while name.lower() in taken:
                    name += "_"
                taken.add(name.lower())
            distinct[name] = column
        return distinct
