"""Sensor readings in a table a day: written, queried, archived, and then read with SQL.

Install as the README says and start `statordb serve`, then:

    python examples/time_series.py [--endpoint-url http://127.0.0.1:8000]
"""

import argparse
import secrets
import tempfile
from datetime import UTC, datetime, timedelta

import boto3

from statordb.patterns import TimeSeries
from statordb.patterns.errors import PeriodSealed
from statordb.toolkit.rotating import Policy, rotate
from statordb.toolkit.sql import Session
from statordb.toolkit.target import DEFAULT_URL, Target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint-url", default=DEFAULT_URL)
    target = Target.resolve(parser.parse_args().endpoint_url)
    client = boto3.Session(botocore_session=target.session).client(
        "dynamodb", endpoint_url=target.url, region_name=target.region
    )
    name, now = f"readings_{secrets.token_hex(4)}", datetime.now(UTC)

    readings = TimeSeries(client, name, period="day", key="sensor")
    readings.create_table()
    readings.put_many(
        {"sensor": "roof", "time": now - timedelta(days), "celsius": 20 + days} for days in range(5)
    )
    newest = readings.query("roof", newest_first=True, limit=3, consistent=True)
    print("Newest readings:", ", ".join(str(item["celsius"]) for item in newest))

    with tempfile.TemporaryDirectory() as archive:
        # As `statordb rotate NAME --archive FOLDER --drop-after 1` would, from cron.
        steps = rotate(target, name, Policy(archive=archive, drop_after=1), now=now).steps
        print(f"Archived and dropped {sum(step.action == 'drop' for step in steps)} tables.")
        try:
            readings.put({"sensor": "roof", "time": now - timedelta(4), "celsius": 0})
        except PeriodSealed:
            print("A late reading is refused.")
        with Session(target) as session:
            for count, mean in session.execute(f"select count(*), avg(celsius) from {name}"):
                print(f"SQL still sees {count} readings, which average {mean:g}.")

    for table in client.list_tables(ExclusiveStartTableName=name)["TableNames"]:
        if table.startswith(f"{name}-"):
            client.delete_table(TableName=table)


if __name__ == "__main__":
    main()
