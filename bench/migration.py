"""`statordb migrate` and `verify` against plain boto3 loops: `python -m bench.migration`.

Each side is a whole process, start-up included, and both use the same durable server.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from bench import BUILD_FOLDER, report, servers
from bench.commands import STATORDB, Cost, timed
from bench.launching import launch
from bench.orders import orders
from bench.wire import Connection, table_definition

_BOTO3 = (sys.executable, "-m", "bench.migration_peer")
_DESIGNS = {
    "sharded": ("customer/10", {"customer_shard10": "S", "order": "N"}),
    "conditional": ("order", {"order": "N"}),
}


def compare(server: servers.Server, folder: Path, count: int) -> Iterator[tuple[str, Cost, Cost]]:
    """Give each job's cost to us and to boto3. Every copy is verified."""

    def create(table: str, keys: dict[str, str]) -> str:
        with Connection(server.url) as connection:
            connection.call("CreateTable", table_definition(table, keys))
        return table

    source = create(f"orders-{count}", {"customer": "S", "order": "N"})
    with (log := folder / "in.jsonl").open("w") as lines:
        lines.writelines(json.dumps(order) + "\n" for order in orders(count))
    timed(server, *STATORDB, "load", log, "--table", source)
    for job, (key, keys) in _DESIGNS.items():
        ours = source, f"{source}-{job}", "--key", key
        theirs = source, create(f"{source}-{job}-boto3", keys)
        peer = timed(server, *_BOTO3, job, *theirs)
        timed(server, *STATORDB, "verify", *theirs, "--key", key)
        cost = timed(server, *STATORDB, "migrate", *ours, "--quiet", 0, "--checkpoints", folder)
        check = timed(server, *STATORDB, "verify", *ours)
        yield f"migrate, {job}", cost, peer
    yield "verify", check, timed(server, *_BOTO3, "verify", *ours[:2])


@click.command(context_settings={"show_default": True})
@click.option("--items", type=click.IntRange(min=1), default=50_000, help="Of about 330 bytes.")
def main(items: int) -> None:
    """Time both commands against boto3."""
    click.echo(f"On {report.describe_machine()}; ratios are to boto3\n")
    heading = f"{'items':>9}{'items/s':>9}{'per CPU-s':>11}{'peak MB':>9}"
    click.echo(f"{'':21}{heading}{'ratio':>8}{'by CPU':>8}{'its MB':>8}")
    with servers.statordb([]) as server, tempfile.TemporaryDirectory(dir=BUILD_FOLDER) as at:
        for name, cost, peer in compare(server, Path(at), items):
            click.echo(
                f"{name:21}{items:9,}{items / cost.seconds:9,.0f}{items / cost.cpu_seconds:11,.0f}"
                f"{cost.peak_mb:9.0f}{peer.seconds / cost.seconds:7.1f}x"
                f"{peer.cpu_seconds / cost.cpu_seconds:7.1f}x{peer.peak_mb:8.0f}"
            )


if __name__ == "__main__":
    launch(main, "bench.migration")
