from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ltr.errors import InputError
from ltr.files.conventions import Conventions
from ltr.files.times import parse_times
from ltr.files.values import parse_flags, parse_numbers

quick = settings(derandomize=True, max_examples=40, deadline=None)
BERLIN = ZoneInfo("Europe/Berlin")


def column(*cells):
    return pl.Series("cell", cells, pl.String)


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,299.50", "-$3", "(4)", "1e3", ".5", "15%", None], [1299.5, -3, -4, 1000, 0.5, 15, None]),
        (["1.299,50 €", "1.234", "2,5"], [1299.5, 1234, 2.5]),
        (["1\u202f234\u202f567,5", "EUR 3"], [1234567.5, 3]),
        (["1,234", "999"], [1234, 999]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["6.863", "7"], [6.863, 7]),
        (["￥１２", "30元", "1'000", "−2"], [12, 30, 1000, -2]),
        (["inf", "1e999", "10-20", "5 kg", "1USD2", "1.2.3", "$", "."], [None] * 8),
    ],
)
def test_numbers_are_read_by_their_columns_convention(cells, numbers):
    assert parse_numbers(column(*cells)).to_list() == numbers


def test_a_semicolon_file_must_show_which_mark_is_decimal():
    with pytest.raises(InputError, match="row 2: cell '1,234'"):
        parse_numbers(column("7", "1,234"), separator=";")


@quick
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_money_survives_any_convention(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert parse_numbers(column(*cells)).to_list() == [amount / 100 for amount in cents]


def test_flags_are_yes_no_or_unreadable():
    assert parse_flags(column("1", "TRUE", "Yes", "y", "是", "1.0", "2")).to_list() == [True] * 7
    assert parse_flags(column("0", "False", "no", "否", "0.0")).to_list() == [False] * 5
    assert parse_flags(column("maybe", "0.5", "-1", "٣", None)).to_list() == [None] * 5


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:30:00Z",
        "2024-01-31 22:30:00.000+08:00",
        "2024-01-31 09:30:00 -0500",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31T15:30:00",
        "2024-01-31 15:30",
        "2024/1/31 15:30",
        "31.01.2024 15:30",
        "1/31/24 3:30 PM",
        "31-Jan-2024 15:30:00",
        "January 31st, 2024 at 3:30pm",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "2024年1月31日 下午3:30",
        "20240131T143000Z",
        "1706711400",
        "1706711400000",
        "1706711400000000",
        "45322.645833333",
    ],
)
def test_every_spelling_gives_the_same_moment(cell):
    assert parse_times(column(cell, None), BERLIN).to_list() == [utc(2024, 1, 31, 14, 30), None]


def test_one_date_settles_the_order_for_its_column():
    assert parse_times(column("01/02/2024", "13/02/2024"), BERLIN, calendar=True)[0] == utc(2024, 2, 1)
    assert parse_times(column("01/02/2024", "02/13/2024"), BERLIN, calendar=True)[0] == utc(2024, 1, 2)


def test_an_unsettled_order_is_not_guessed():
    with pytest.raises(InputError, match=r"row 3: cell '01/02/2024'.*files.date_order"):
        parse_times(column("2024-01-01T00:00:00Z", "03/03/2024", "01/02/2024"), BERLIN)


def test_calendar_days_are_not_shifted_by_the_zone():
    cells = column("2024", "2024-01", "2024-01-01", "Jan 2024", "20240101", "45292")
    assert parse_times(cells, BERLIN, calendar=True).to_list() == [utc(2024, 1, 1)] * 6


def test_clock_changes_lose_no_times():
    skipped, repeated = parse_times(column("2024-03-31 02:30:00", "2024-10-27 02:30:00"), BERLIN)
    assert (skipped, repeated) == (utc(2024, 3, 31, 1, 30), utc(2024, 10, 27, 0, 30))


def test_what_is_not_a_time_is_null():
    cells = ["soon", "2024-02-30", "2024-01-01 25:00", "2024", "0", "nan", "1e19", "0000-01-01", "24-01-31"]
    assert parse_times(column(*cells), BERLIN).to_list() == [None] * len(cells)


@quick
@given(
    st.datetimes(datetime(1975, 1, 1), datetime(2045, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y%m%d%H%M%S"]),
)
def test_any_moment_survives_being_written(moment, spelling):
    parsed = parse_times(column(moment.strftime(spelling)), ZoneInfo("UTC"))
    assert parsed[0] == moment.replace(microsecond=0, tzinfo=UTC)


def test_a_later_part_of_a_file_is_read_as_the_earlier_ones_were_or_refused():
    conventions = Conventions()
    parse_times(column("13/02/2024"), BERLIN, conventions=conventions)
    assert parse_times(column("01/02/2024"), BERLIN, calendar=True, conventions=conventions)[0] == utc(2024, 2, 1)
    assert parse_numbers(column("1,234"), conventions=conventions)[0] == 1234
    with pytest.raises(InputError, match="has another decimal mark"):
        parse_numbers(column("1,5"), conventions=conventions)
