"""Snapshots compare by what the tables hold."""

from pathlib import Path

import boto3
import pytest

from statordb.testing import mock_dynamodb

SHOP = Path(__file__).with_name("templates") / "shop.yaml"
NOTES = SHOP.with_name("notes.json")
NOTE = {"id": "a", "kind": "note", "more": {"x": 1, "y": {"p", "q"}}}


def notes():
    return boto3.resource("dynamodb").Table("notes")


@pytest.fixture
def db():
    with mock_dynamodb(tables=NOTES) as db:
        notes().put_item(Item=NOTE)
        yield db


def test_mocks_that_were_filled_at_other_times_and_in_another_order_are_equal():
    def filled(templates, item, **options):
        with mock_dynamodb(**options) as db:
            for template in templates:
                db.create_tables(template)
            notes().put_item(Item=item)
            return db.snapshot()

    first = filled([NOTES, SHOP], NOTE)
    second = filled([SHOP, NOTES], dict(reversed(NOTE.items())), now="2030-01-31")
    assert first == second
    assert len({first, second}) == 1
    assert first != filled([NOTES], NOTE)
    assert first != "default"


def test_what_leaves_the_items_as_they_were_leaves_snapshots_equal(db):
    before = db.snapshot()
    notes().put_item(Item=NOTE)
    notes().put_item(Item={"id": "b"})
    notes().delete_item(Key={"id": "b"})
    db.advance(60)
    assert db.snapshot() == before
    with mock_dynamodb(snapshot=before) as other:
        assert other.snapshot() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.put_item(Item={**NOTE, "id": "b"}),
        lambda table: table.put_item(Item={**NOTE, "written_us": 1}),
        lambda table: table.delete_item(Key={"id": "a"}),
        lambda table: table.update(DeletionProtectionEnabled=True),
        lambda table: table.delete(),
    ],
    ids=["new item", "new attribute", "no item", "setting", "no table"],
)
def test_a_change_shows_until_it_is_restored(db, change):
    before = db.snapshot()
    change(notes())
    assert db.snapshot() != before
    db.restore(before)
    assert db.snapshot() == before
