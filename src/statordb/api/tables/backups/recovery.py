"""UpdateContinuousBackups and DescribeContinuousBackups, and the window that they govern."""

from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from statordb.api.call import Call
from statordb.api.registry import operation
from statordb.api.shapes import Shape, TableName
from statordb.api.tables.backups.entries import Timestamp, microseconds, source_table
from statordb.api.tables.backups.errors import ContinuousBackupsUnavailable, RecoveryUnavailable
from statordb.api.tables.definitions import commit_change
from statordb.api.tables.shapes import seconds
from statordb.engine.bodies import encode
from statordb.engine.followers import with_log
from statordb.engine.schema import stage_definition
from statordb.model.errors import DynamoError
from statordb.model.tables import Recovery, TableDefinition
from statordb.storage.protocol import Staged

_DAYS_MAX = 35


class DescribeContinuousBackupsRequest(Shape, kw_only=True):
    table_name: TableName


class RecoverySpecification(Shape, kw_only=True):
    point_in_time_recovery_enabled: bool
    recovery_period_in_days: Annotated[int, Meta(ge=1, le=_DAYS_MAX)] | None = None


class UpdateContinuousBackupsRequest(Shape, kw_only=True):
    table_name: TableName
    point_in_time_recovery_specification: RecoverySpecification


@operation("DescribeContinuousBackups", DescribeContinuousBackupsRequest)
async def describe_continuous_backups(
    call: Call, request: DescribeContinuousBackupsRequest
) -> bytes:
    table = await source_table(call, request.table_name)
    return _described(table.recovery, call.database.clock())


@operation("UpdateContinuousBackups", UpdateContinuousBackupsRequest)
async def update_continuous_backups(call: Call, request: UpdateContinuousBackupsRequest) -> bytes:
    table = await source_table(call, request.table_name)
    wanted, current = request.point_in_time_recovery_specification, table.recovery
    if table.is_filling:
        raise ContinuousBackupsUnavailable(f"Backups are being enabled for the table: {table.name}")
    days = wanted.recovery_period_in_days or (current.days if current else _DAYS_MAX)
    is_on = wanted.point_in_time_recovery_enabled

    def update(staged: Staged) -> Recovery | None:
        # A longer period cannot bring back what the shorter one has let go.
        since_us = current.earliest_us(staged.now_us) if current else staged.now_us
        recovery = Recovery(since_us=since_us, days=days) if is_on else None
        stage_definition(staged, table, with_log(call.catalog, replace(table, recovery=recovery)))
        return recovery

    if (is_on and days) != (current.days if current else False):
        current = await commit_change(call, update)
    return _described(current, call.database.clock())


def _described(recovery: Recovery | None, now_us: int) -> bytes:
    status = "ENABLED" if recovery else "DISABLED"
    window: dict[str, Any] = {"PointInTimeRecoveryStatus": status}
    if recovery:
        window |= {
            "RecoveryPeriodInDays": recovery.days,
            "EarliestRestorableDateTime": seconds(recovery.earliest_us(now_us)),
            "LatestRestorableDateTime": seconds(max(now_us, recovery.since_us)),
        }
    description = {"ContinuousBackupsStatus": status, "PointInTimeRecoveryDescription": window}
    return encode({"ContinuousBackupsDescription": description})


def recovery_of(table: TableDefinition) -> Recovery:
    if table.recovery is None:
        raise RecoveryUnavailable(f"Point in time recovery is not enabled for table '{table.name}'")
    return table.recovery


def time_in_window(
    call: Call, table: TableDefinition, time: Timestamp, member: str, refusal: type[DynamoError]
) -> int:
    """Clients cut times to the second, so all of the window's first second is taken."""
    recovery, now_us, time_us = recovery_of(table), call.database.clock(), microseconds(time)
    earliest_us, latest_us = recovery.earliest_us(now_us), max(now_us, recovery.since_us)
    if not earliest_us - earliest_us % 1_000_000 <= time_us <= latest_us:
        from statordb.interchange.exports import timestamp

        earliest, latest = timestamp(earliest_us // 1000), timestamp(latest_us // 1000)
        raise refusal(
            f"{member} must be between {earliest} and {latest}, the "
            f"earliest and the latest restorable time of table '{table.name}'"
        )
    return time_us


def end_of_millisecond(table: TableDefinition, time_us: int) -> int:
    """A picture holds the whole of its millisecond: stamps run ahead of a clock that is still."""
    return max(time_us + 999, recovery_of(table).since_us)
