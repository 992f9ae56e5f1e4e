from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from ltr.filters import parse_filter
from ltr.ranking.buckets import date_buckets, number_buckets
from ltr.text.categories import ancestors_of


def test_prices_get_round_ends():
    assert [each.label for each in number_buckets((12.5, 47))][:2] == ["10–15", "15–20"]
    assert [each.label for each in number_buckets((7, 450))] == [
        "5–10",
        "10–20",
        "20–50",
        "50–100",
        "100–200",
        "200–500",
    ]


@given(st.lists(st.floats(-1e15, 1e15, allow_subnormal=False).map(lambda each: round(each, 4)), min_size=1, max_size=5))
def test_every_number_is_in_just_one_of_a_few_buckets(values):
    ranges = [each.range for each in number_buckets((min(values), max(values)))]
    assert len(ranges) <= 10
    for value in values:
        assert sum(each["gte"] <= value < each["lt"] if "lt" in each else each["lte"] == value for each in ranges) == 1


@given(st.lists(st.datetimes(datetime(1000, 1, 5), datetime(3000, 1, 1)), min_size=1, max_size=3))
def test_every_time_is_in_just_one_bucket_in_any_zone(times):
    zone = ZoneInfo("Asia/Shanghai")
    moments = [each.replace(tzinfo=UTC) for each in times]
    buckets = date_buckets((min(moments).timestamp() * 1e6, max(moments).timestamp() * 1e6))
    bounds = [dict(parse_filter({"d": each.range}, {"d": "date"}, zone)[0].ranges[0]) for each in buckets]
    for moment in moments:
        assert sum(each["gte"] <= moment.astimezone(zone).replace(tzinfo=None) <= each["lte"] for each in bounds) == 1


def test_only_a_path_has_ancestors():
    assert (ancestors_of("A > B > C"), ancestors_of("服装>衬衫")) == (["A", "A > B"], ["服装"])
    assert [ancestors_of(each) for each in (">10 kg", "a -> b", "size >= 5", "<b>x</b> y")] == [[]] * 4
