"""What a table costs a month, from a description or from its measured use.

prices = load_prices("today")
report = price(describe_usage(prices, writes=300, item_bytes=900, items=10**8), prices)
report = price(measure_usage(Target.resolve(), "orders").usage, prices)
"""

from datetime import UTC, datetime, timedelta
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from statordb.capacity.costs import (
    MONTH_HOURS,
    Bill,
    Demand,
    Part,
    Usage,
    billed_bytes,
    describe_usage,
    monthly_bills,
    units_for,
)
from statordb.capacity.prices import Prices
from statordb.toolkit.asking import ask
from statordb.toolkit.errors import ToolkitError
from statordb.toolkit.layouts import Layout, layouts_of
from statordb.toolkit.prices import load_prices
from statordb.toolkit.tables import describe_table
from statordb.toolkit.target import Target, is_aws

__all__ = [
    "CostReport",
    "Measurement",
    "describe_usage",
    "load_prices",
    "measure_usage",
    "price",
    "price_table",
]

# CloudWatch keeps figures by the minute for 15 days, and returns 1,440 of them to a call.
WINDOW_MAX = timedelta(days=15)
_WINDOW_A_CALL = timedelta(days=1)
_MINUTE = timedelta(minutes=1)


class CostReport(Struct, frozen=True, kw_only=True):
    prices: Prices
    month_hours: float
    usage: Usage
    billed_bytes: int
    """In each region."""
    bills: list[Bill]
    cheapest: str | None
    """Of the bills whose prices are known."""
    notes: tuple[str, ...] = ()


class Measurement(Struct, frozen=True, kw_only=True):
    usage: Usage
    """With the units that are provisioned now or, on demand, those of `fitted`."""
    fitted: Usage
    """With the units that the busiest minute needed."""
    seconds: float
    table_class: str


def price(
    usage: Usage, prices: Prices, *, month_hours: float = MONTH_HOURS, free_tier: bool = False
) -> CostReport:
    """Price a month of `usage` under each way of paying. An unknown price is never guessed."""
    bills = monthly_bills(usage, prices, month_hours=month_hours, free_tier=free_tier)
    totals = {bill.billing: bill.total for bill in bills if bill.total is not None}
    return CostReport(
        prices=prices,
        month_hours=month_hours,
        usage=usage,
        billed_bytes=billed_bytes(usage, prices),
        bills=bills,
        cheapest=min(totals, key=totals.__getitem__, default=None),
    )


def price_table(
    target: Target,
    table: str,
    prices: Prices,
    *,
    window: timedelta = timedelta(days=1),
    month_hours: float = MONTH_HOURS,
    free_tier: bool = False,
) -> CostReport:
    """Price a month in which a running table is used as it was over the last `window`."""
    measured = measure_usage(target, table, window)
    if measured.table_class != prices.table_class:
        raise ToolkitError(
            f"{table} is of class {measured.table_class}, and these prices are for "
            f"{prices.table_class}: give its own with --prices FILE."
        )
    report, fitted = (
        price(usage, prices, month_hours=month_hours, free_tier=free_tier)
        for usage in (measured.usage, measured.fitted)
    )
    notes = [f"Use was measured over the last {timedelta(seconds=round(measured.seconds))}."]
    if not any(part.reads.mean or part.writes.mean for part in measured.usage.parts):
        notes.append("No reads or writes were measured in that time.")
    elif fitted.bills[0].total not in (None, report.bills[0].total):
        notes.append(
            "Provisioned for the mean of its busiest minute, it would cost "
            f"{fitted.bills[0].total:,.2f} {prices.currency} a month."
        )
    if target.region != prices.region:
        notes.append(f"The table is in {target.region}: give its prices with --prices FILE.")
    return replace(report, notes=tuple(notes))


def measure_usage(target: Target, table: str, window: timedelta = timedelta(days=1)) -> Measurement:
    """Read a table's size from DescribeTable and its consumed units from CloudWatch."""
    from botocore.exceptions import BotoCoreError, ClientError

    if not _MINUTE <= window <= WINDOW_MAX:
        raise ToolkitError("Use can be measured over one minute to 15 days.")
    description = ask(target, describe_table, table).description
    layouts = layouts_of(description)
    end = datetime.now(UTC)
    created = datetime.fromtimestamp(description["CreationDateTime"], UTC)
    start = max(end - window, min(created, end - _MINUTE)).replace(second=0, microsecond=0)
    seconds = max(1.0, (end - max(start, created)).total_seconds())
    meter = _Meter(target, layouts[0].name, start, end, seconds)
    try:
        parts, fitted = zip(*map(meter.parts, layouts), strict=True)
    except (BotoCoreError, ClientError) as error:
        raise ToolkitError(f"CloudWatch gave no metrics: {str(error).rstrip('.')}.") from error
    regions = {replica["RegionName"] for replica in description.get("Replicas", ())}
    replicas = len(regions - {target.region})
    return Measurement(
        usage=Usage(parts, replicas),
        fitted=Usage(fitted, replicas),
        seconds=seconds,
        table_class=description.get("TableClassSummary", {}).get("TableClass", "STANDARD"),
    )


class _Meter:
    def __init__(
        self, target: Target, table: str, start: datetime, end: datetime, seconds: float
    ) -> None:
        from botocore.config import Config

        self._cloudwatch = target.session.create_client(
            "cloudwatch",
            region_name=target.region,
            endpoint_url=None if is_aws(target.url) else target.url,
            config=Config(ignore_configured_endpoint_urls=True, retries={"mode": "standard"}),
        )
        self._table = table
        self._seconds = seconds
        # The end is excluded, so it lies past the minute that is still filling.
        end = (end + _MINUTE).replace(second=0, microsecond=0)
        starts = (start + n * _WINDOW_A_CALL for n in range(ceil((end - start) / _WINDOW_A_CALL)))
        self._spans = [(each, min(end, each + _WINDOW_A_CALL)) for each in starts]

    def parts(self, layout: Layout) -> tuple[Part, Part]:
        """Return the part as it is provisioned, and as its busiest minute needed."""
        part = Part(
            name=layout.name, kind=layout.kind, items=layout.items, size_bytes=layout.size_bytes
        )
        if layout.kind == "local index":
            return part, part
        reads, writes = self._demand(layout, "Read"), self._demand(layout, "Write")
        provisioned = replace(
            part,
            reads=Demand(reads.mean, layout.read_units or reads.provisioned),
            writes=Demand(writes.mean, layout.write_units or writes.provisioned),
        )
        return provisioned, replace(part, reads=reads, writes=writes)

    def _demand(self, layout: Layout, axis: str) -> Demand:
        dimensions = [{"Name": "TableName", "Value": self._table}]
        if layout.kind == "global index":
            dimensions.append({"Name": "GlobalSecondaryIndexName", "Value": layout.name})
        minutes = [
            point["Sum"]
            for start, end in self._spans
            for point in self._cloudwatch.get_metric_statistics(
                Namespace="AWS/DynamoDB",
                MetricName=f"Consumed{axis}CapacityUnits",
                Dimensions=dimensions,
                StartTime=start,
                EndTime=end,
                Period=60,
                Statistics=["Sum"],
            )["Datapoints"]
        ]
        mean = sum(minutes) / self._seconds
        return Demand(mean, units_for(max(mean, max(minutes, default=0) / 60)))
