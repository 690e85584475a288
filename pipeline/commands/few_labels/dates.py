"""The day of each record, from a date in any usual spelling or else from the tweet's id."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from ....core.errors import UserError
from ....core.progress import say
from ....corpus.filters import day_of
from ....corpus.readers import Record

_MONTHS = {
    name: number
    for names in ("jan feb mar apr may jun jul aug sep oct nov dec", "ene feb mar abr may jun jul ago sep oct nov dic")
    for number, name in enumerate(names.split(), 1)
}
_NAMED, _YEAR = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\W+", r"(?P<year>\d{4}|\d\d)\b"
_SPELLINGS = (
    r"^(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)(?!\d)",
    r"^(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)$",
    rf"(?<![\d:])(?P<day>\d\d?)\W+(de )?{_NAMED}(del? )?{_YEAR}",
    rf"\b{_NAMED}(?P<day>\d\d?)\W+(?P<year>\d{{4}})\b",
)
_EITHER_ORDER = re.compile(rf"(\d\d?)[/.-](\d\d?)[/.-]{_YEAR}")
_EXCEL_SERIAL, _EXCEL_EPOCH = re.compile(r"([34]\d{4})([.,]\d+)?"), date(1899, 12, 30)
TWEET_ID_DIGITS = 17  # since the end of 2010; a shorter id is more likely another site's


def days_of(records: list[Record]) -> list[date | None]:
    """None for a record without one. A date that cannot be read is refused."""
    month_first = _files_with_month_first(records)
    return [_day(record, record.file in month_first) for record in records]


def _files_with_month_first(records: list[Record]) -> set[str]:
    """A date such as 03/04/2020 has its day first, unless others show that it cannot: in its file, or else in all."""
    short = [(record, match) for record in records if (match := _EITHER_ORDER.match(record.date or ""))]
    by_day = {record.file: record for record, match in reversed(short) if int(match[1]) > 12}
    by_month = {record.file: record for record, match in reversed(short) if int(match[2]) > 12}
    files = {record.file: record for record, _ in reversed(short)}
    for file, first in files.items():
        if by_day and by_month and (file in by_day) == (file in by_month):
            one, other = (shown.get(file) or next(iter(shown.values())) for shown in (by_day, by_month))
            raise UserError(
                f"The dates of {first.file} could have either order: {one.date} has its day first ({one.place}), and "
                f"{other.date} its month ({other.place}). Correct the wrong one, or write them as 2020-03-14."
            )
    month_first = set(by_month if by_day or not by_month else files)
    examples = {"month" if file in month_first else "day": first.date for file, first in files.items()}
    for order, example in examples.items():
        say(f"Dates such as {example} are read {order} first.")
    return month_first


def _day(record: Record, month_first: bool) -> date | None:
    written = (record.date or "").lower()
    if not re.search(r"[1-9]", written):  # empty, or a word for a gap
        return day_of(record) if len(record.id or "") >= TWEET_ID_DIGITS else None
    with suppress(ValueError):
        if day := day_of(replace(record, id=None)) or _spelt(written, month_first):
            return day
    raise UserError(
        f"{record.place}: '{record.date}' cannot be read as a date. Write it as 2020-03-14, "
        "name another column with --column date=NAME, or go by the tweets' ids with --column date=."
    )


def _spelt(written: str, month_first: bool) -> date | None:
    if match := _EXCEL_SERIAL.fullmatch(written):
        return _EXCEL_EPOCH + timedelta(int(match[1]))
    if match := _EITHER_ORDER.match(written):
        month, day = (match[1], match[2]) if month_first else (match[2], match[1])
    elif match := next(filter(None, (re.search(each, written) for each in _SPELLINGS)), None):
        month, day = _MONTHS.get(match["month"], match["month"]), match["day"]
    else:
        return None
    year = int(match["year"])
    return date(year + 2000 if year < 100 else year, int(month), int(day))
