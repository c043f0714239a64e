"""Work out a table's separator and header from its first lines."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pustream.records.values import readings, to_number

# On a tie the earlier wins: commas turn up inside values far more often than the others.
_SEPARATORS = "\t;|,"
NO_SEPARATOR = "\x1f"
_SURE_AFTER, _MOST_LINES = 8, 40


@dataclass(frozen=True)
class Dialect:
    """`names` is None without a header. The rows start at index `start` of the lines examined."""

    separator: str
    names: list[str] | None
    width: int
    start: int


def split(line: str, separator: str, strict: bool = False) -> list[str]:
    if separator == " ":
        line = line.strip()
    if '"' not in line:
        return line.split() if separator == " " else line.rstrip("\n").split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))


def detect(lines: Sequence[str], at_end: bool) -> Dialect | None:
    """The dialect, or None while more lines could change the answer. Most tables need only two."""
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
    if declared and declared[1] == '"':
        declared = None
    body = ["" if declared and index == 0 else line for index, line in enumerate(lines)]
    separator = declared[1] if declared else _separator(body)
    rows = [[cell.strip() for cell in split(line, separator)] for line in body]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        return Dialect(separator, None, 0, len(lines)) if at_end else None
    width = _usual_width([rows[index] for index in filled])
    header = _header(rows, filled, width)
    if header is None:
        start = next(index for index in filled if len(rows[index]) == width)
        dialect = Dialect(separator, None, width, start)
    else:
        names = [""] * (width - len(rows[header])) + rows[header]  # R names no column of row names.
        dialect = Dialect(separator, names, width, header + 1)
    numeric = [row for row in rows[dialect.start :] if len(row) == width and any(map(_is_number, row))]
    named = sum(map(bool, dialect.names or ()))
    plain_table = named >= max(2 if header == 0 else 3, width - 1) and len(numeric) >= (1 if named > 2 else 3)
    return (
        dialect if at_end or plain_table or len(numeric) >= _SURE_AFTER or len(lines) >= _MOST_LINES else None
    )


def _separator(lines: Sequence[str]) -> str:
    lines = [line for line in lines if line.strip()]
    best, best_score = NO_SEPARATOR, 0.0
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines]
        width = _usual_width(rows) if rows else 0
        score = sum(len(row) == width for row in rows) if width > 1 else 0
        if score > best_score:
            best, best_score = separator, score
    if len(lines) > 1:
        below = [line.strip() for line in lines[1:]]
        if best == "," and "," not in lines[0] and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in below):
            return NO_SEPARATOR  # One named column with decimal commas.
        cells = [line.split() for line in below]
        if best == NO_SEPARATOR and all(len(row) > 1 and all(map(_is_number, row)) for row in cells):
            return " "  # numpy.savetxt
    return best


def _usual_width(rows: Sequence[list[str]]) -> int:
    """Later rows count for more, since titles and export details come first."""
    votes: Counter[int] = Counter()
    for position, row in enumerate(rows, 1):
        votes[len(row)] += position
    widest = max(map(len, rows))
    for row in rows:  # One damaged row does not outvote a header.
        if len(row) == widest and len(rows) > 2 and all(row) and not any(map(_is_number, row)):
            votes[widest] += len(rows) // 2
            break
    return max(votes, key=lambda width: (votes[width], width))


def _header(rows: Sequence[list[str]], filled: Sequence[int], width: int) -> int | None:
    """The fullest row of names that has only emptier rows above it."""
    table = [index for index in filled if len(rows[index]) == width]
    numeric = {column for index in table[1:] for column, cell in enumerate(rows[index]) if _is_number(cell)}
    best, fullest = None, 0
    for index in table:
        row = rows[index]
        count = len(set(filter(None, row))) + (not row[0])  # A pandas index has no name.
        after_gap = best is not None and not any(rows[index - 1]) and row != rows[best]
        if _is_header(row, numeric, index == table[0]):
            if count > fullest or (count == fullest and after_gap and numeric):
                best = index
            if not numeric and 2 * count > width:
                break  # In a table of text, every row looks like a header.
        elif best is None and 2 * sum(map(bool, row)) > width > 2:
            break
        else:
            count = sum(map(bool, row))
        fullest = max(fullest, count)
    above = table[0] - 1
    if (
        best is None
        and above >= 0
        and len(rows[above]) == width - 1 > 1
        and not any(map(_is_number, rows[above]))
    ):
        return above
    if best is None and above >= 0 and rows[above][:1] == ["#"] and len(rows[above]) == width + 1:
        del rows[above][0]
        return above
    return best


def _is_header(row: list[str], numeric: set[int], is_first: bool) -> bool:
    names = row[1:] if not row[0] else row
    if is_first and len(row) > 1 and names == [str(index) for index in range(len(names))]:
        return True  # What pandas writes for columns without names.
    words = {column for column, cell in enumerate(row) if to_number(cell) is None and not readings(cell)}
    if any(map(_is_number, row)):
        return is_first and bool(words & numeric)  # Some names are numbers, such as years.
    return bool(words & numeric) if numeric else bool(words)


def _is_number(cell: str) -> bool:
    number = to_number(cell)
    return bool(readings(cell)) if number is None else not math.isnan(number)
