"""A live table seen through a Hive definition. As in Hive, a value of another type is NULL."""

import math
from dataclasses import replace
from functools import partial
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from statordb.model.values import MEMBER_TYPE_OF_SET, Item, type_of
from statordb.toolkit.errors import ToolkitError
from statordb.toolkit.pacing import Pace
from statordb.toolkit.plain import plain_value
from statordb.toolkit.sql.hive import Definition, HiveColumn
from statordb.toolkit.sql.live import LiveTable, find_live_table
from statordb.toolkit.sql.needs import Need
from statordb.toolkit.sql.parts import NULL
from statordb.toolkit.sql.sources import Column, Context, Part, Read
from statordb.toolkit.target import Target

_ON_DEMAND_UNITS = 40_000
_encode = msgspec.json.Encoder().encode


class ExternalTable(LiveTable):
    def __init__(self, context: Context, definition: Definition) -> None:
        target = _target(context.target, definition)
        live = find_live_table(replace(context, target=target), definition.table)
        if live is None:
            raise ToolkitError(
                f"There is no table {definition.table} in {target.region} at {target.url}."
            )
        super().__init__(live.context, live.table)
        self.definition = definition
        self._segments = definition.segments
        self._reshape = partial(_whole if definition.is_whole_item else _row, definition.columns)
        mapped = {column.attribute for column in definition.columns}
        if not definition.is_whole_item and (missing := set(live.table.keys) - mapped):
            raise ToolkitError(f"dynamodb.column.mapping must include the key {min(missing)}.")

    def pace(self, access: Literal["Read", "Write"]) -> Pace:
        settings = self.context.settings
        if settings.share:
            return super().pace(access)
        share = self.definition.read_share if access == "Read" else self.definition.write_share
        provisioned = self.table.description.get("ProvisionedThroughput", {})
        units = provisioned.get(f"{access}CapacityUnits") or _ON_DEMAND_UNITS
        return Pace(settings.rate, max(math.floor(units * share), 1))

    def reads(self, need: Need) -> list[Read]:
        definition = self.definition
        # A double is a rounded key, and the planner ignores case where DynamoDB does not.
        keys = {
            column.name.lower(): column.attribute.lower()
            for column in definition.columns
            if column.attribute in self.table.keys and column.sql_type != "DOUBLE"
        }
        alternatives = tuple(
            tuple(replace(each, column=keys[each.column]) for each in both if each.column in keys)
            for both in need.alternatives
        )
        attributes = frozenset(c.attribute for c in definition.columns if need.wants(c.name))
        (read,) = super().reads(Need(attributes, definition.is_whole_item, alternatives))

        def fetch() -> Part:
            part = read.fetch()
            return Part(
                part.relation,
                {c.name: _typed(c, part.columns.get(c.name, NULL).sql) for c in definition.columns},
            )

        return [replace(read, fetch=fetch, has_every_column=True, is_declared=True)]


def _target(target: Target, definition: Definition) -> Target:
    """A script cannot send the session's credentials to a server that the user did not name."""
    if endpoint := definition.endpoint:
        named = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}").netloc
        if named != urlsplit(target.url).netloc:
            raise ToolkitError(
                f"dynamodb.endpoint is {endpoint}, but the server is {target.url}: "
                "give --endpoint-url or --aws."
            )
    if definition.region is None or definition.region == target.region:
        return target
    return target.elsewhere(definition.region)


def _whole(columns: list[HiveColumn], item: Item) -> Item:
    text = _encode({name: _encode(value).decode() for name, value in item.items()}).decode()
    return {column.name: {"S": text} for column in columns}


def _row(columns: list[HiveColumn], item: Item) -> Item:
    """Each value goes as text, which `_typed` casts."""
    row = {}
    for column in columns:
        if (value := item.get(column.attribute)) is None:
            continue
        kind = type_of(value)
        if kind == column.kind and kind in ("S", "B", "N"):
            if kind != "N" or _fits(value["N"], column.sql_type):
                row[column.name] = {"S": value[kind]}
        elif kind == column.kind or (column.kind == "L" and kind in MEMBER_TYPE_OF_SET):
            row[column.name] = {"S": _encode(plain_value(value)).decode()}
    return row


def _fits(number: str, sql_type: str) -> bool:
    """A cast would round the digits that the type has no room for."""
    if "." not in number or sql_type == "DOUBLE":
        return True
    return len(number.partition(".")[2]) <= int(sql_type[:-1].partition(",")[2] or 0)


def _typed(column: HiveColumn, text: str) -> Column:
    text = f"{text}::VARCHAR"
    if column.kind == "B":
        return Column(f"from_base64({text})")
    if column.sql_type == "BLOB[]":
        members = f"try_cast({text}::JSON AS VARCHAR[])"
        return Column(f"list_transform({members}, lambda member: try(from_base64(member)))")
    if column.kind not in ("S", "N", "BOOL"):
        text += "::JSON"
    set_type = column.kind if column.kind in MEMBER_TYPE_OF_SET else None
    return Column(f"try_cast({text} AS {column.sql_type})", set_type)
