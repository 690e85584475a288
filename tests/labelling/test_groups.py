"""Dividing a sheet by its dates and by its authors."""

from datetime import date

import pytest

from tuitbert.core.errors import UserError
from tuitbert.corpus.dates import record_dates
from tuitbert.corpus.readers import Record
from tuitbert.labelling.recipe import folds_for_authors

TWEET_ID = "1193197616206667776"


def dated(**files):
    return [
        Record(line, TWEET_ID, date=each, file=file) for file, dates in files.items() for line, each in enumerate(dates)
    ]


def test_a_date_in_any_usual_spelling_comes_before_the_id():
    spellings = [
        *("2020-01-05T10:00:00Z", "2020-1-5", "20200105", "5/1/20", "05 Jan 2020", "05-Jan-2020 09:15AM", "43835"),
        *("domingo, 5 de enero de 2020", "January 5, 2020", "Sun Jan 05 10:00:00 +0000 2020", "9:15 - 5 ene. 2020"),
    ]
    assert record_dates(dated(a=spellings)) == [date(2020, 1, 5)] * len(spellings)
    assert record_dates([*dated(a=["NA"]), Record(1, "1" * 15)]) == [date(2019, 11, 9), None]


def test_each_file_has_its_own_order_or_else_that_of_the_rest():
    assert {
        day.month for day in record_dates(dated(a=["16/03/2020", "01/03/2020"], b=["03/13/2020", "03/01/2020"]))
    } == {3}
    assert {day.month for day in record_dates(dated(a=["03/01/2020"], b=["03/13/2020"]))} == {3}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a": ["03/13/2020", "16/03/2020"]}, "either order.*a, line 1.*a, line 0"),
        ({"a": ["03/13/2020"], "b": ["16/03/2020"], "c": ["01/03/2020"]}, "dates of c could have either order"),
        ({"a": ["2020-01-05", "hace 2 días"]}, "line 1: 'hace 2 días' cannot be read"),
        ({"a": ["31/02/2020"]}, "cannot be read"),
    ],
)
def test_dates_that_would_be_misread_are_refused(files, cause):
    with pytest.raises(UserError, match=cause):
        record_dates(dated(**files))


def test_there_are_no_more_folds_than_authors():
    def folds(authors):
        return folds_for_authors([Record(1, author=each) for each in authors])

    assert [folds(each) for each in ("aaaa", "abcc", "abcd", "abcdef", ["a", "b", None])] == [5, 3, 4, 5, 3]
    with pytest.raises(UserError, match="--column author="):
        folds("abab")
