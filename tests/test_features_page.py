"""docs/features.md says of each feature what its definition says."""

from tests.features_page import COMMAND, PAGE, current_page


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == current_page(), f"docs/features.md is out of date. Run `{COMMAND}`."


def test_a_family_is_listed_once_with_a_placeholder():
    page = current_page()
    assert page.count("| `bm25.COLUMN` | Its `COLUMN` matches the words |") == 1
    assert page.count("| `leg_rank.") == page.count("| `leg_rank.RETRIEVER` |") == 1
    assert "{}" not in page
