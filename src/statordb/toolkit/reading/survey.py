"""Choosing the types of CSV columns, from all of their cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from statordb.toolkit.errors import ToolkitError
from statordb.toolkit.reading.numerals import are_numbers, needs_decimal_mark
from statordb.toolkit.reading.reader import Reader
from statordb.toolkit.reading.records import ReadOptions
from statordb.toolkit.reading.sources import Source

_is_total = re.compile(r"\s*(?:grand |sub)?(?:totals?|sum):?\s*", re.IGNORECASE).fullmatch


@dataclass
class _Column:
    numbers: int = 0
    has_text: bool = False
    remark: str | None = None
    """About the first text in a column that is mostly numbers."""
    question: str | None = None
    """About its first number with a comma."""


def choose_types(
    sources: Sequence[Source],
    options: ReadOptions,
    on_rows: Callable[[int], None] = lambda count: None,
    on_remark: Callable[[str], None] = lambda sentence: None,
) -> dict[str, str]:
    """Read the CSV sources once, and return a type for each of their columns.

    A column is numeric if all of it is and nothing would be lost. The other formats carry their
    own types, and are passed over. Raises `ToolkitError` where a file is ambiguous, and remarks on
    what the user may not expect.
    """
    columns: dict[str, _Column] = {}
    declared: dict[str, str] = {}
    for source in sources:
        given = {**(source.companion.types if source.companion else {}), **options.types}
        for delimited in Reader(source, options).columns():
            found = [columns.setdefault(name, _Column()) for name in delimited.names]
            for name in given.keys() & delimited.names:
                declared[name] = given[name] if declared.get(name) in (None, given[name]) else "S"
            open_columns = [
                (index, name, found[index])
                for index, name in enumerate(delimited.names)
                if given.get(name, "N") == "N"
            ]
            last_row = None
            for rows, bad in delimited.rows():
                last_row = rows[-1] if rows else last_row
                if cause := next((each for each in bad if each.blames_file), None):
                    raise ToolkitError(f"{source.name}, line {cause.line}: {cause.reason}.")
                lines = [row[0] for row in rows]
                by_column = list(zip(*[row[3] for row in rows], strict=True))
                for index, name, column in open_columns if rows else ():
                    if not column.has_text and any(cells := by_column[index]):
                        _observe(column, name, lines, cells, source.name, options.decimal)
                on_rows(len(rows))
            if last_row and _is_total(last_row[3][0]):
                on_remark(f"{source.name}, line {last_row[0]}: this row of totals counts as data.")
    for name, column in columns.items():
        if column.question and not column.has_text:
            raise ToolkitError(column.question)
        if column.remark and name not in declared:
            on_remark(column.remark)
    return {
        name: declared.get(name, "N" if column.numbers and not column.has_text else "S")
        for name, column in columns.items()
    }


def _observe(
    column: _Column,
    name: str,
    lines: list[int],
    cells: Sequence[str],
    source: str,
    decimal: str | None,
) -> None:
    if are_numbers(filled := list(filter(None, cells)), decimal):
        column.numbers += len(filled)
        return
    texts = []
    for line, cell in zip(lines, map(str.strip, cells), strict=True):
        if not cell:
            continue
        if are_numbers([cell], decimal):
            column.numbers += 1
        elif decimal is None and needs_decimal_mark(cell):
            column.question = column.question or (
                f"{source}, line {line}: {name} is {cell!r}, so give --decimal comma if that is a "
                f"decimal comma, --decimal point if it groups thousands, or --type {name}=S if it "
                "is text."
            )
        else:
            texts.append((line, cell))
    column.has_text = bool(texts)
    if texts and column.numbers > len(texts):
        line, cell = texts[0]
        column.remark = f"{source}, line {line}: {name} is {cell[:60]!r}, so its column is text."
