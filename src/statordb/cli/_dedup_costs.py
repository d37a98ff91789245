"""How `statordb cost dedup` shows its comparison."""

import click

from statordb.cli._estimates import missing_prices, money, print_sentences, print_table, size_text
from statordb.patterns.dedup.cost import Comparison, Estimate


def print_comparison(comparison: Comparison) -> None:
    prices, designs = comparison.prices, comparison.designs
    print_table(
        ["", "Items", "Size", "Write units an ID", "Read units an ID"],
        (
            [
                each.design,
                f"{each.items:,}",
                size_text(each.size_bytes),
                f"{each.write_units_per_id:.3f}",
                f"{each.read_units_per_id:.3f}",
            ]
            for each in designs
        ),
    )
    click.echo()
    has_published = any(each.published for each in designs)
    amounts = [_amounts(each, has_published) for each in designs]
    print_table(
        [f"{prices.currency} a month", *amounts[0]],
        ([each.design, *row.values()] for each, row in zip(designs, amounts, strict=True)),
    )
    click.echo()
    shown = [b for each in designs for b in each.bills if not b.billing.startswith("reserved")]
    print_sentences(
        [
            f"For {comparison.ids_per_month:,} new IDs of {comparison.id_bytes} bytes in a month "
            f"of {comparison.month_hours} hours, at the prices of {prices.as_of} in "
            f"{prices.region}. Capacity is provisioned, and sizes are means over the month.",
            *comparison.notes,
            *missing_prices(shown),
        ]
    )


def _amounts(estimate: Estimate, has_published: bool) -> dict[str, str]:
    bills = {bill.billing: bill for bill in estimate.bills}
    bill = bills["provisioned"]
    amounts = {
        "Writes": money(bill.writes),
        "Reads": money(bill.reads),
        "Storage": money(bill.storage),
        "Total": money(bill.total),
    }
    if has_published:
        amounts["Published"] = f"${estimate.published:,}" if estimate.published else ""
    if "on-demand" in bills:
        amounts["On demand"] = money(bills["on-demand"].total)
    return amounts
