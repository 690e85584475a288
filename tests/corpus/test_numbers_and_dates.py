from datetime import UTC, date, datetime

import pytest

from tuitbert.core.errors import UserError
from tuitbert.corpus.dates import id_date, parse_date, parse_timestamp
from tuitbert.corpus.numbers import infer_thousands_separators, parse_number
from tuitbert.corpus.readers import Record


def test_a_number_is_read_in_spanish_and_english_spellings():
    expected = {"0,5": 0.5, "0.5": 0.5, "−,25": -0.25, "1.234,5": 1234.5, "1,234,567": 1234567, "1 234": 1234}
    expected |= {"50 %": 50, "1e-3": 0.001, "1,234": 1.234, "": None, "nan": None, "1,2,3": None, "1_0": None}
    assert {text: parse_number(text) for text in expected} == expected
    assert (parse_number("1,234", thousands=","), parse_number("1.234", thousands=",")) == (1234, 1.234)


def separators(**files):
    return infer_thousands_separators(
        [Record(1, label=label, file=file) for file, labels in files.items() for label in labels]
    )


def test_other_numbers_show_whether_a_mark_separates_thousands():
    assert separators(a=["1,234", "2,000,000"], b=["3,456"]) == {"a": ",", "b": ","}
    assert separators(a=["1,234", "0,5"], b=["3,456"]) == {"a": "", "b": ""}
    assert (separators(a=["1.234", "5"]), separators(a=["1.234", "500"])) == ({"a": ""}, {"a": "."})
    with pytest.raises(UserError, match="may have thousands or decimals"):
        separators(a=["1.234", "50"])


@pytest.mark.parametrize(
    "text",
    [
        "2020-03-04T10:00:00Z",
        "2020/03/04 11:00+01:00",
        "2020-03-04 10:00",
        "1583316000000",
        "1583316000000000",
        "1583316000.0",
        "Wed Mar 04 10:00:00 +0000 2020",
    ],
)
def test_every_timestamp_gives_the_same_instant(text):
    assert parse_timestamp(text) == datetime(2020, 3, 4, 10, tzinfo=UTC)


def test_the_order_of_day_and_month_applies_only_where_it_is_in_doubt():
    assert [parse_date("03/04/2020", month_first).month for month_first in (False, True)] == [4, 3]
    assert parse_date("2020-03-04 10 AM") == parse_date("4 mar 2020", month_first=True) == date(2020, 3, 4)
    assert parse_timestamp("03/04/2020") is parse_date("31/02/2020") is None


def test_a_date_is_found_beside_a_time_and_never_takes_its_year_from_one():
    spellings = [
        "Wed Mar 04 10:00:00 CET 2020",
        "March 4th, 2020",
        "10:00 04/03/2020",
        "04MAR2020:10:00",
        "202003041000",
    ]
    assert set(map(parse_date, spellings)) == {date(2020, 3, 4)}
    assert parse_date("4 mar 10:30") is None


def test_only_an_id_that_can_be_a_tweets_gives_a_date():
    ids = ["1193197616206667776", "1193197616206667", "7193197616206667776", "0" * 18]
    assert list(map(id_date, ids)) == [date(2019, 11, 9), None, None, None]
