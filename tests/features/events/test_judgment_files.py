import pytest

from ltr.errors import InputError
from ltr.features.events.judgment_files import read_judgments
from ltr.features.events.schema import JUDGMENTS


@pytest.fixture
def read(tmp_path):
    def read(*lines, header="query,doc_id,grade"):
        path = tmp_path / "judgments.csv"
        path.write_text("\n".join([header, *lines]))
        result = read_judgments(path)
        assert result.rows.schema == JUDGMENTS
        return result

    return read


def test_grades_of_one_pair_are_averaged_and_never_negative(read):
    rows = read("null,007,3", "null,7,-1", "null,007,-2").rows
    assert rows.rows() == [("null", "007", (3 + 0) / 2), ("null", "7", 0.0)]


def test_a_partly_filled_sheet_gives_its_labelled_rows(read):
    result = read("'=sum;'-1;Oak;1,5", "'tis;b;Rug;2", *["lamp;c;Ash;"] * 3, header="Query;Doc ID;Title;Grade")
    assert result.rows.rows() == [("=sum", "-1", 1.5), ("'tis", "b", 2.0)]
    assert result.skipped_counts == {"unlabelled": 3}


def test_an_unfilled_sheet_is_no_rows(read):
    result = read("lamp,a,")
    assert (result.rows.height, result.skipped_counts) == (0, {"unlabelled": 1})


def test_bad_rows_are_skipped_with_their_lines(read):
    skipped = read("q,a,1", "q,b,1", "q,c,0", ",a,1", "q,,1", "q,d,good").skipped
    assert skipped.rows() == [(5, "missing_query"), (6, "missing_doc_id"), (7, "bad_grade")]


def test_a_mostly_bad_file_adds_nothing(read):
    with pytest.raises(InputError, match=r"line 3: grade is 'good'.*bad_grade: 2"):
        read("q,a,1", "q,b,good", "q,c,poor", "q,d,")


def test_a_click_log_is_not_taken_for_judgments(read):
    with pytest.raises(InputError, match=r"no column grade.*leave out --judgments"):
        read("q,a,1", header="query,doc_id,clicked")
