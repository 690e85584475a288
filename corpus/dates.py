"""Parses the dates of tweets: timestamps that programs write, dates that people type, and the time in a tweet's id.

`dateutil` cannot do this: it refuses Unix times, and with `dayfirst` it reads 2020-03-04 as 3 April.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.progress import say

if TYPE_CHECKING:
    from .readers.record import Record

_TWITTER_FORMAT = "%a %b %d %H:%M:%S %z %Y"
_SNOWFLAKE_EPOCH_MS = 1_288_834_974_657
TWEET_ID_DIGITS = 17  # since the end of 2010; a shorter id is more likely another site's

_MONTHS = {
    name: number
    for names in ("jan feb mar apr may jun jul aug sep oct nov dec", "ene feb mar abr may jun jul ago sep oct nov dic")
    for number, name in enumerate(names.split(), 1)
}
_MONTH_NAME, _YEAR = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\W+", r"(?P<year>\d{4}|\d\d)\b"
_UNAMBIGUOUS_DATES = (
    r"^(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)(?!\d)",
    r"^(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)$",
    rf"(?<![\d:])(?P<day>\d\d?)\W+(de )?{_MONTH_NAME}(del? )?{_YEAR}",
    rf"\b{_MONTH_NAME}(?P<day>\d\d?)\W+(?P<year>\d{{4}})\b",
)
_AMBIGUOUS_DATE = re.compile(rf"(\d\d?)[/.-](\d\d?)[/.-]{_YEAR}")
_EXCEL_SERIAL, _EXCEL_EPOCH = re.compile(r"([34]\d{4})([.,]\d+)?"), date(1899, 12, 30)


def parse_timestamp(text: str) -> datetime | None:
    """Parse an ISO, Unix or Twitter timestamp, or return None. One without a time zone is in UTC."""
    with suppress(ValueError):
        if re.fullmatch(r"\d{10}(\d{3})?(\.0)?", text):
            return datetime.fromtimestamp(int(text[:10]), UTC)
        if not re.match(r"\d{4}[-/]\d\d[-/]\d\d", text):
            return datetime.strptime(text, _TWITTER_FORMAT)
        day = text[:10].replace("/", "-")
        time = datetime.fromisoformat(day)
        with suppress(ValueError):  # the day stands even if the time of day is not in ISO's form
            time = datetime.fromisoformat(day + text[10:])
        return time.replace(tzinfo=time.tzinfo or UTC)
    return None


def parse_date(text: str, month_first: bool = False) -> date | None:
    """Parse a timestamp, an Excel serial number, or a date in any usual Spanish or English spelling, or return None."""
    if time := parse_timestamp(text):
        return time.date()
    text = text.lower()
    if match := _EXCEL_SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(int(match[1]))
    if match := _AMBIGUOUS_DATE.match(text):
        month, day = (match[1], match[2]) if month_first else (match[2], match[1])
    elif match := next(filter(None, (re.search(pattern, text) for pattern in _UNAMBIGUOUS_DATES)), None):
        month, day = _MONTHS.get(match["month"], match["month"]), match["day"]
    else:
        return None
    year = int(match["year"])
    try:
        return date(year + 2000 if year < 100 else year, int(month), int(day))
    except ValueError:
        return None


def tweet_date(tweet: "Record") -> date | None:
    """Return the day of a tweet's timestamp, or else the day that Twitter's ids have held since 2010.

    This is for streams, where no other row can show whether 03/04/2020 has its day or its month first.
    """
    if time := parse_timestamp(tweet.date or ""):
        return time.date()
    if tweet.id and re.fullmatch(r"\d{15,19}", tweet.id):
        return datetime.fromtimestamp(((int(tweet.id) >> 22) + _SNOWFLAKE_EPOCH_MS) / 1000, UTC).date()
    return None


def record_dates(records: Sequence["Record"]) -> list[date | None]:
    """Return the day of each record, or None where it has none. A date that cannot be parsed is an error."""
    month_first = _files_with_month_first(records)
    return [_record_date(record, record.file in month_first) for record in records]


def _record_date(record: "Record", month_first: bool) -> date | None:
    if not record.date or not re.search("[1-9]", record.date):  # empty, or a word for a missing value
        return tweet_date(record) if len(record.id or "") >= TWEET_ID_DIGITS else None
    if day := parse_date(record.date, month_first):
        return day
    raise UserError(
        f"{record.place}: '{record.date}' cannot be read as a date. Write it as 2020-03-14, "
        "name another column with --column date=NAME, or go by the tweets' ids with --column date=."
    )


def _files_with_month_first(records: Sequence["Record"]) -> set[str]:
    """Return the files in which 03/04/2020 is in March.

    The day comes first unless other dates show that it cannot: those of the same file, or else those of all files.
    """
    ambiguous = [(record, match) for record in reversed(records) if (match := _AMBIGUOUS_DATE.match(record.date or ""))]
    # For each file: its first such date, the first that must start with the day, and the first that cannot.
    first_dates = {record.file: record for record, _ in ambiguous}
    day_first = {record.file: record for record, match in ambiguous if int(match[1]) > 12}
    month_first = {record.file: record for record, match in ambiguous if int(match[2]) > 12}
    for file in first_dates:
        if day_first and month_first and (file in day_first) == (file in month_first):
            one, other = (examples.get(file) or next(iter(examples.values())) for examples in (day_first, month_first))
            raise UserError(
                f"The dates of {file} could have either order: {one.date} has its day first ({one.place}), and "
                f"{other.date} its month ({other.place}). Correct the wrong one, or write them as 2020-03-14."
            )
    files = set(first_dates if month_first and not day_first else month_first)
    orders = {"month" if file in files else "day": record.date for file, record in first_dates.items()}
    for order, example in orders.items():
        say(f"Dates such as {example} are read {order} first.")
    return files
