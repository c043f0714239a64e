"""Recognise ids, timestamps, counters and free text, which would set every new record apart.

Dropping a measurement is as bad as keeping an id. So being distinct, whole, large or sorted never
suffices for a number: it needs a telling name as well, or a pattern that measurements do not have.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from pustream.arrays import Floats
from pustream.records.names import words

ID, TIMESTAMP, COUNTER, TEXT = (
    "looks like an id",
    "looks like a timestamp",
    "looks like a counter",
    "looks like free text",
)

_MANY = 64
_FLEETING = "batch|run|job|load|export|session|request|req|trace|span|event|message|msg|transaction|txn|order|row|record"
_ID_WORD = re.compile(
    rf"[ug]?u?id|pk|(?:{_FLEETING}|user|customer|account|device|client|product|item|object)id"
)
_FLEETING_ID = re.compile(rf"(?:.*_)?(?:{_FLEETING})_?(?:uu)?id")
_SERIAL_WORD = re.compile(
    r"no|nr|num|number|index|idx|seq|seqno|sequence|offset|key|row|rownum|serial|ref|line"
)
_COUNTER_WORD = re.compile(
    r"counter|cumulative|cum|cumsum|odometer|uptime|seq|seqno|sequence|offset|lsn|tick"
)
_DATE_WORD = re.compile(r"timestamp|datetime|date|ts|dt|epoch|created|updated|modified|when|at|on|day|datum")
_CLOCK_NAME = re.compile(r"(?:t|time|ts|step|frame|epoch)(?:_(?:s|ms|us|ns|sec|seconds))?")
_CALENDAR_NAME = re.compile(r"year|quarter|month|week|day")
_MEASURE_WORD = re.compile(
    r"bytes?|bits?|size|length|amount|price|cost|balance|revenue|salary|income|cents|value|hz|freq|frequency|"
    r"latency|duration|elapsed|weight|height|distance|temp|temperature|pressure|speed|rate|volume|memory|mem|"
    r"score|reading|measurement|energy|power|population|age|quantity|qty"
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""\[?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: (?:\d{{4}}([-/.])[01]?\d\1[0-3]?\d | [0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d | [0-3]?\d/[0-3]?\d/\d\d
         | [0-3]\d([-.])[01]\d\3\d\d | (?:19|20)\d\d(?:[-/][01]\d|-?w[0-5]\d|-?q[1-4]) | \d{{4}}年\d\d?月\d\d?日
         | [0-3]?\d(?:st|nd|rd|th|\.)?[-/\ ]{_MONTH},?[-/\ ]\d{{2,4}} | {_MONTH}[-\ ]+\d{{1,4}}(?:st|nd|rd|th)?(?:,?\ \d{{4}})?)
        (?:(?:[t_:]|,?\ +(?:at\ )?)\d\d?(?:[-:.]\d\d.{{0,45}})?|z|[-+]\d\d:\d\d)?
      | \d{{8}}[t_-]\d{{4,6}}.{{0,16}} | [0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?\ ?(?:[ap]m|z|[-+][\d:]+)? | /date\(\d+.*\)/
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_RANDOM_TOKEN = re.compile(r"\{?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?|[0-9a-f]{16,}", re.IGNORECASE)

_YEAR = 365.25 * 86_400


def names_an_id(name: str) -> bool:
    parts = words(name)
    return bool(parts and (_ID_WORD.fullmatch(parts[-1]) or parts[0] == "id"))


def text_is_no_feature(name: str, keys: Sequence[str]) -> str | None:
    """Why these values, in the file's order, make no category; None if they do."""
    probe = keys[:: max(1, len(keys) // 500)]
    if sum(bool(_DATE.fullmatch(key)) for key in probe) >= 0.8 * len(probe):
        return TIMESTAMP
    counts = Counter(keys)
    # The share of values seen once is the chance that the next record brings a new one.
    new = sum(times == 1 for times in counts.values()) / len(keys)
    in_runs = len(counts) > 2 and sum(1 for _ in groupby(keys)) < 1.5 * len(counts)
    is_token = all(_RANDOM_TOKEN.fullmatch(key) for key in probe)
    if _FLEETING_ID.fullmatch("_".join(words(name))) and (
        new > 0.05 or in_runs or not 2 < len(counts) <= _MANY
    ):
        return ID
    if len(keys) < 3:
        return None
    if (names_an_id(name) or is_token) and (len(counts) > _MANY or new > 0.25 or (is_token and in_runs)):
        return ID
    if sum(key.count(" ") for key in probe) >= 2 * len(probe) and new > 0.2:
        return TEXT
    if new > 0.5 or (in_runs and len(counts) > max(_MANY, len(keys) / 20)):
        return "most values are new, as in an id or free text"
    return None


def number_is_no_feature(name: str, numbers: Floats, thinning: float) -> str | None:
    """Why these numbers, in the file's order, are no measurement; None if they may be one."""
    parts = words(name)
    numbers = numbers.clip(-1e150, 1e150)
    distinct = np.unique(numbers)
    steps = np.diff(numbers)
    # Merged partitions and retries leave a log a little out of order.
    ordered = len(distinct) > 2 and min((steps > 0).sum(), (steps < 0).sum()) <= 0.02 * np.count_nonzero(
        steps
    )
    whole = bool((distinct == distinct.round()).all())
    measured = _any(_MEASURE_WORD, parts)
    if _is_time(parts, numbers, distinct, ordered, measured):
        return TIMESTAMP
    unique = len(distinct) >= max(3, 0.98 * len(numbers))
    if whole and names_an_id(name) and (unique or len(distinct) > _MANY):
        return ID
    if whole and unique and _any(_SERIAL_WORD, parts[-1:]) and not measured:
        return ID
    if ordered and len(distinct) >= 10 and (whole or "offset" not in parts):
        steady = np.abs(np.linspace(numbers[0], numbers[-1], len(numbers)) - numbers).max() < 0.1 * np.ptp(
            numbers
        )
        if _any(_COUNTER_WORD, parts) or (whole and steady and unique and "total" in parts):
            return COUNTER
    if whole and unique and len(distinct) >= 10 and not measured:
        # Measurements that filled their range this densely would repeat.
        density = len(distinct) * thinning / (np.ptp(distinct) + 1)
        if density >= (0.25 if ordered else 0.6 if len(distinct) >= 50 else 1) or (steps == steps[0]).all():
            return COUNTER
    return None


def _is_time(parts: list[str], numbers: Floats, distinct: Floats, ordered: bool, measured: bool) -> bool:
    name = "_".join(parts)
    if parts[-1:] in (["timestamp"], ["datetime"]) or (
        _CLOCK_NAME.fullmatch(name) and ordered and name != "t"
    ):
        return True
    if _CALENDAR_NAME.fullmatch(name) and len(distinct) <= 2:
        return True
    numbers = numbers[numbers > 0]  # 0 and -1 stand for "never".
    if not len(numbers):
        return False
    low, high = np.quantile(numbers, (0.01, 0.99), method="nearest")
    dated = not measured and (_any(_DATE_WORD, parts) or name == "time")
    timed = dated or (not measured and any(part.endswith(("time", "date")) for part in parts))
    for per_second in (1, 1e3, 1e6, 1e9):
        first, last = (1970 + value / per_second / _YEAR for value in (low, high))
        if timed and first >= 1995 and last < 2100:
            return True
        plausible = not measured and len(distinct) > 2 and first >= 2015 and last < 2040
        if plausible and last - first < (6 if ordered else 2):
            return True
    if dated and low >= 32_874 and high < 60_000:  # A spreadsheet's days, from 1990 on.
        return True
    return (timed or (len(distinct) >= 5 and not measured)) and _are_packed_dates(np.unique(numbers))


def _are_packed_dates(numbers: Floats) -> bool:
    """Whether all read as 20240131, with or without hours, minutes and seconds."""
    for scale in (1, 1e2, 1e4, 1e6):
        days = numbers // scale
        year, month, day = days // 10_000, days // 100 % 100, days % 100
        if ((year >= 1990) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            return bool((numbers == numbers.round()).all())
    return False


def _any(pattern: re.Pattern[str], parts: Sequence[str]) -> bool:
    return any(map(pattern.fullmatch, parts))
