import pytest

from ltr.errors import InputError
from ltr.features.events.ingest.formats.judgments import read_judgments
from ltr.features.events.schema import JUDGMENTS
from ltr.settings import Settings

SETTINGS = Settings(catalog={"path": "", "id": "id", "columns": {"title": "title"}})


@pytest.fixture
def read(tmp_path):
    def read(*lines, header="query,doc_id,grade", queries=None):
        path = tmp_path / "judgments.csv"
        path.write_text("\n".join([header, *lines]))
        (tmp_path / "queries").write_text(queries or "")
        result = read_judgments(path, SETTINGS, queries and tmp_path / "queries")
        assert result.rows.schema == JUDGMENTS
        return result

    return read


def test_grades_of_one_pair_are_averaged_and_never_negative(read):
    rows = read("null,007,3", "null,7,-1", "null,007,-2").rows
    assert rows.rows() == [("null", "007", (3 + 0) / 2), ("null", "7", 0.0)]


def test_a_partly_filled_sheet_gives_its_labelled_rows(read):
    result = read("'=sum;'-1;Oak;1,5", "'tis;b;Rug;2", *["lamp;c;Ash;"] * 3, header="Query;Doc ID;Title;Grade")
    assert result.rows.rows() == [("=sum", "-1", 1.5), ("'tis", "b", 2.0)]
    assert result.skipped.counts == {"unlabelled": 3}


def test_an_unfilled_sheet_is_no_rows(read):
    result = read("lamp,a,")
    assert (result.rows.height, result.skipped.counts) == (0, {"unlabelled": 1})


def test_bad_rows_are_skipped_with_their_lines(read):
    skipped = read("q,a,1", "q,b,1", "q,c,0", ",a,1", "q,,1", "q,d,good").skipped
    assert {why: skipped.first[why][-1] for why in skipped.counts} == {
        "missing_query": "5",
        "missing_doc_id": "6",
        "bad_grade": "7",
    }


def test_a_mostly_bad_file_adds_nothing(read):
    with pytest.raises(InputError, match=r"line 3: grade is 'good'.*bad_grade: 2"):
        read("q,a,1", "q,b,good", "q,c,poor", "q,d,")


def test_a_click_log_is_not_taken_for_judgments(read):
    with pytest.raises(InputError, match=r"no column grade.*leave out --judgments"):
        read("q,a,1", header="query,doc_id,clicked")


GRADES = [("red lamp", "007", 2.0), ("red lamp", "8", 0.0), ("台灯, 大", "8", 1.0)]
QUERIES = [
    "1\tred lamp\n2\t台灯, 大",
    '# exported today\n"1",red lamp\n\n2,台灯, 大\n',
    'Query ID;Query\n1;red lamp\n2;"台灯, 大"',
    '{"_id": "1", "text": "red lamp", "metadata": {}}\n{"_id": "2", "text": "台灯, 大"}',
    "<top>\n<num> Number: 001\n<dom> Home\n<title> Topic: red\n lamp\n<desc>x</top>"
    "<top><num>2</num><title>台灯, 大</title></top>",
]


@pytest.mark.parametrize("queries", QUERIES)
@pytest.mark.parametrize(
    "text",
    [
        "1 0 007 2\n1 0 8 -1\n2 0 8 1",
        "1\tQ0\t007\t2\r\n\r\n1\tQ0\t8\t0\r\n2\tQ0\t8\t1\r\n",
        "query-id\tcorpus-id\tscore\n1\t007\t2\n1\t8\t0\n2\t8\t1",
        "2 qid:1 1:0.5 #docid = 007 inc = 1\n0 qid:1 1:0 #docid = 8 inc = 1\n1 qid:2 1:0 #docid = 8 inc = 1",
    ],
)
def test_qrels_take_their_text_from_a_file_of_queries(read, text, queries):
    assert read(header=text, queries=queries).rows.rows() == GRADES


@pytest.mark.parametrize(
    "text",
    [
        'query,docid,rating\nred lamp,007,2\nred lamp,8,0\n"台灯, 大",8,1\nnot rated yet,,',
        "2 qid:1 1:9.5 2:0 # 007 red lamp\n0 qid:1 1:1 2:0 # 8 red lamp\n1 qid:2 1:3 2:1 # 8 台灯, 大",
        "# qid:1: red lamp*1\n# qid:2: 台灯, 大*1\n\n2\tqid:1\t # 007\tRed Lamp, 40 W\n0 qid:1 # 8\n1 qid:2 #8",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_quepid_and_ranklib_bring_their_own_queries(read, text, line_end):
    assert read(header=text.replace("\n", line_end)).rows.rows() == GRADES


@pytest.mark.parametrize(
    ("text", "queries", "message"),
    [
        ("1 0 a 1", None, "Name the file of queries with --queries"),
        ("1 0 a 1", "lamp\nrug", "'lamp' has no id"),
        ("7 0 a 1", "1\tlamp", "line 1: .* has no query '7'"),
        ("1 0 a 1\n1 0 b", "1\tlamp", "line 2: the other lines are `query_id 0 doc_id grade`"),
        ("1 0 a 1", "1\tlamp\n1\trug", "'1' is used for different queries"),
        ("query,doc_id,rating,price\nq,a,4.5,9", None, "no column grade.*--column"),
    ],
)
def test_what_cannot_be_read_as_judgments_says_why(read, text, queries, message):
    with pytest.raises(InputError, match=message):
        read(header=text, queries=queries)


def test_a_public_ranklib_list_is_read_whole(public_data):
    path = public_data / "formats/ranklib/title_judgments.txt"
    lines = [line for line in path.read_text().splitlines() if line[:1].isdigit()]
    read = read_judgments(path, SETTINGS)
    assert (read.skipped.used, read.skipped.counts, read.rows.row(0)) == (len(lines), {}, ("rambo", "7555", 4))


def test_a_quepid_book_has_a_column_for_each_judge(read):
    result = read("fan,a,3,2", "fan,b,,1", "fan,c,,", header="query,docid,Ann Lee,anonymous")
    assert (result.rows.rows(), result.skipped.counts) == ([("fan", "a", 2.5), ("fan", "b", 1)], {"unlabelled": 1})
    assert read("3,a,fan,loud,2", header="Ann Lee,docid,query,Remarks,Bo").rows.rows() == [("fan", "a", 2.5)]
    assert read("fan,a,3.00E+00,2", header="query,docid,Ann Lee,Bo").rows.rows() == [("fan", "a", 2.5)]


@pytest.mark.parametrize("wrapping", ["%s", '{"hits": {"hits": [{"_id": "x", "_source": %s}]}}'])
def test_a_workbench_judgment_list(read, wrapping):
    ratings = '[{"docId": "007", "rating": "3.000"}, {"docId": "b", "rating": 0.5}]'
    listed = '{"name": "x", "judgmentRatings": [{"query": "fan", "ratings": ' + ratings + "}]}"
    assert read(header=wrapping % listed).rows.rows() == [("fan", "007", 3), ("fan", "b", 0.5)]
