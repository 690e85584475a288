"""Parses the dates of tweets: timestamps that programs write, dates that people type, and the time in a tweet's id.

`dateutil` cannot do this: it refuses Unix times, and with `dayfirst` it reads 2020-03-04 as 3 April.
"""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..core.progress import say
from .numbers import MISSING_VALUES

if TYPE_CHECKING:
    from .readers.record import Record

TWEET_ID = re.compile(r"[1-9]\d{16,18}")  # since the end of 2010; a shorter id is more likely another site's
ORDER_OPTION = "--day-first or --month-first (in a corpus, day_first: true or false)"

_TWITTER_FORMAT = "%a %b %d %H:%M:%S %z %Y"
_SNOWFLAKE_EPOCH_MS = 1_288_834_974_657
_UNIX_TIME = re.compile(r"\d{10}(\d{3}){0,3}(\.\d+)?")  # from seconds to nanoseconds

_MONTHS = {"set": 9} | {
    name: number
    for names in ("jan feb mar apr may jun jul aug sep oct nov dec", "ene feb mar abr may jun jul ago sep oct nov dic")
    for number, name in enumerate(names.split(), 1)
}
_DAY, _MONTH_NAME = r"(?P<day>\d\d?)(?:st|nd|rd|th|º)?", rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\W*"
_YEAR = r"(?P<year>\d{4}(?!\d)|\d\d(?![\d:]))"
_UNAMBIGUOUS_DATES = tuple(
    map(
        re.compile,
        (
            r"^(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)(?!\d)",
            r"^(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)([t _]?\d{4}(\d\d)?z?)?$",
            rf"(?<![\d:]){_DAY}\W*(de )?{_MONTH_NAME}(del? )?{_YEAR}",
            rf"\b{_MONTH_NAME}{_DAY}\W+([\d:]+ (\S+ )?)?(?P<year>\d{{4}})\b",
        ),
    )
)
_NUMERIC_DATE = re.compile(rf"(?<![\d/.:-])(\d\d?)[/.-](\d\d?)[/.-]{_YEAR}")
_EXCEL_SERIAL, _EXCEL_EPOCH = re.compile(r"([34]\d{4})([.,]\d+)?"), date(1899, 12, 30)
_NO_DATE = re.compile(r"[\W0]*|nat|sin fecha|desconocid[oa]|unknown")


class UnreadableDate(UserError):
    def __init__(self, record: "Record") -> None:
        self.reason = (
            f"'{(record.date or '')[:60]}' cannot be read as a date. Write it as 2020-03-14, name another column with "
            "--column date=NAME (in a recipe, columns), or go by the tweets' ids with --column date="
        )
        super().__init__(f"{record.place}: {self.reason}.")


def parse_timestamp(text: str) -> datetime | None:
    """Parse an ISO, Unix or Twitter timestamp, or return None. One without a time zone is in UTC."""
    with suppress(ValueError):
        if _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(int(text[:10]), UTC)
        if not re.match(r"\d{4}[-/]\d\d[-/]\d\d", text):
            return datetime.strptime(text, _TWITTER_FORMAT)
        day = text[:10].replace("/", "-")
        instant = datetime.fromisoformat(day)
        with suppress(ValueError):  # the day stands even if the time of day is not in ISO's form
            instant = datetime.fromisoformat(day + text[10:])
        return instant.replace(tzinfo=instant.tzinfo or UTC)
    return None


def is_numeric_date(text: str) -> bool:
    """Return whether a date is written like 03/04/2020, which has either its day or its month first."""
    return bool(_NUMERIC_DATE.search(text))


def parse_date(text: str, month_first: bool = False) -> date | None:
    """Parse a timestamp, an Excel serial number, or a date in any usual Spanish or English spelling, or return None."""
    if match := _NUMERIC_DATE.search(text):
        month, day = (match[1], match[2]) if month_first else (match[2], match[1])
    elif instant := parse_timestamp(text):
        return instant.date()
    elif match := _EXCEL_SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(int(match[1]))
    elif match := next(filter(None, (pattern.search(text.lower()[:100]) for pattern in _UNAMBIGUOUS_DATES)), None):
        month, day = _MONTHS.get(match["month"], match["month"]), match["day"]
    else:
        return None
    year = int(match["year"])
    try:
        return date(year + 2000 if year < 100 else year, int(month), int(day))
    except ValueError:
        return None


def id_date(id: str | None) -> date | None:
    """Return the day that a tweet's id holds, or None for an id that cannot be Twitter's."""
    if not id or not TWEET_ID.fullmatch(id):
        return None
    seconds = ((int(id) >> 22) + _SNOWFLAKE_EPOCH_MS) / 1000
    return datetime.fromtimestamp(seconds, UTC).date() if seconds < time.time() else None


def record_date(record: "Record", month_first: bool) -> date | None:
    """Return the record's day. Only a record that states none takes that of its id."""
    if record.date and (day := parse_date(record.date, month_first)):
        return day
    stated = (record.date or "").lower()
    if stated in MISSING_VALUES or _NO_DATE.fullmatch(stated):
        return id_date(record.id)
    raise UnreadableDate(record)


def record_dates(records: Sequence["Record"]) -> list[date | None]:
    """Return the day of each record, or None where it has none. The day comes first where nothing shows otherwise."""
    orders = _month_first_by_file(records)
    dated = (record for record in reversed(records) if record.file in orders and is_numeric_date(record.date or ""))
    for order, example in {"month" if orders[record.file] else "day": record.date for record in dated}.items():
        say(f"Dates such as {example} are read {order} first.")
    return [record_date(record, bool(orders.get(record.file))) for record in records]


class StreamedDates:
    """Dates the records of a stream. The first date such as 03/04/2020 starts a pass ahead, to find their order."""

    def __init__(self, read_ahead: Callable[[], Iterable["Record"]]) -> None:
        self.read_ahead = read_ahead

    @cached_property
    def orders(self) -> dict[str, bool | None]:
        return _month_first_by_file(self.read_ahead())

    def __call__(self, record: "Record") -> date | None:
        month_first = self.orders.get(record.file, False) if is_numeric_date(record.date or "") else False
        if month_first is None:
            raise UserError(f"{record.place}: nothing shows the order of dates like {record.date}. Say {ORDER_OPTION}.")
        return record_date(record, month_first)


def _month_first_by_file(records: Iterable["Record"]) -> dict[str, bool | None]:
    """Return, for each file in which it matters, whether 03/04/2020 is in March, or None if nothing shows that.

    A file shows it by a date that can be read only one way, or else follows the other files.
    """
    examples: dict[str, dict[bool, Record]] = {}
    for record in records:
        if (match := _NUMERIC_DATE.search(record.date or "")) and int(match[1]) != int(match[2]):
            shown = examples.setdefault(record.file, {})
            if len(orders := _possible_orders(record)) == 1:
                shown.setdefault(orders[0], record)
    overall = {order: record for shown in reversed(examples.values()) for order, record in shown.items()}
    for file, shown in examples.items():
        if len(both := shown or overall) == 2:
            raise UserError(
                f"The dates of {file} could have either order: {both[False].date} has its day first "
                f"({both[False].place}), and {both[True].date} its month ({both[True].place}). Correct the wrong one, "
                f"write them as 2020-03-14, or say {ORDER_OPTION}."
            )
    return {file: next(iter(shown or overall), None) for file, shown in examples.items()}


def _possible_orders(record: "Record") -> list[bool]:
    """Return the values of `month_first` that give a real date, and one that agrees with the id if either does."""
    days = {order: day for order in (False, True) if (day := parse_date(record.date or "", order))}
    posted = id_date(record.id)
    return [order for order, day in days.items() if posted and abs((day - posted).days) <= 1] or list(days)
