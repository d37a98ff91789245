"""DescribeTable and ListTables."""

from typing import Annotated

from msgspec import Meta

from statordb.api.call import Call
from statordb.api.registry import operation
from statordb.api.shapes import Name, Shape
from statordb.api.tables.definitions import existing_definition, region_tables
from statordb.api.tables.description import describe
from statordb.api.tables.shapes import TableRequest, first_page, those_set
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
    tables = region_tables(call, request.exclusive_start_table_name or "")
    page, last = await first_page(tables, request.limit or _PAGE_TABLES_MAX)
    more = those_set(LastEvaluatedTableName=last and last.name)
    return encode({"TableNames": [table.name for table in page], **more})
