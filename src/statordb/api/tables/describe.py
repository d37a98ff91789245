"""DescribeTable and ListTables."""

from typing import Annotated, Any

from msgspec import Meta

from statordb.api.call import Call
from statordb.api.registry import operation
from statordb.api.shapes import Name, Shape
from statordb.api.tables.definitions import existing_definition, region_tables
from statordb.api.tables.description import describe
from statordb.api.tables.shapes import TableRequest
from statordb.engine.bodies import encode

_PAGE_TABLES_MAX = 100


class ListTablesRequest(Shape, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=_PAGE_TABLES_MAX)] | None = None
    exclusive_start_table_name: Name | None = None


@operation("DescribeTable", TableRequest)
async def describe_table(call: Call, request: TableRequest) -> bytes:
    table = await existing_definition(call, request.table_name)
    return encode({"Table": await describe(call, table, "ACTIVE")})


@operation("ListTables", ListTablesRequest)
async def list_tables(call: Call, request: ListTablesRequest) -> bytes:
    names: list[str] = []
    reply: dict[str, Any] = {"TableNames": names}
    async for table in region_tables(call, request.exclusive_start_table_name or ""):
        if len(names) == (request.limit or _PAGE_TABLES_MAX):
            reply["LastEvaluatedTableName"] = names[-1]
            break
        names.append(table.name)
    return encode(reply)
