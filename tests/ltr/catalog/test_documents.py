import json
from datetime import UTC, datetime

import pytest

from ltr.catalog.documents import ID, document_schema, read_documents
from ltr.errors import InputError
from ltr.settings import CatalogSettings

SHOP = {"title": "title", "tags": "keyword", "price": "number", "added": "date", "cost": "ignored"}


@pytest.fixture
def read(tmp_path):
    def read(text, columns=SHOP, partial=False):
        path = tmp_path / "catalog"
        path.write_text(text, encoding="utf-8")
        catalog = CatalogSettings(path="catalog", id="id", timezone="Asia/Shanghai", columns=columns)
        documents = read_documents(path, catalog, partial=partial)
        assert documents.schema == document_schema(catalog)
        return documents

    return read


def test_columns_are_typed_in_the_order_of_the_settings(read):
    documents = read(
        "Added,Price,ID,Tags,TITLE,Cost\n2024-01-31,$5,007,a| b,Oak,1\n1999,N/A,7,,,2\n2024-01-31 09:00,-,8,c,Rug,3\n"
    )
    assert documents.rows() == [
        ("007", "Oak", ["a", "b"], 5.0, datetime(2024, 1, 31, tzinfo=UTC)),
        ("7", None, [], None, datetime(1999, 1, 1, tzinfo=UTC)),
        ("8", "Rug", ["c"], None, datetime(2024, 1, 31, 1, tzinfo=UTC)),
    ]


@pytest.mark.parametrize(
    ("cell", "keywords"),
    [
        ('["a|b", 2, null]', ["a|b", "2"]),
        ("['a', \"b's\"]", ["a", "b's"]),
        ("[]", []),
        ('{vegan,"no nuts, no \\"milk\\"",NULL}', ["vegan", 'no nuts, no "milk"']),
        ("{}", []),
        ("\\N", []),
        ("None", ["None"]),
        ('{"a": 1}', ['{"a": 1}']),
        ("{6F9619FF-8B86-D011-B42D-00C04FC964FF}", ["{6F9619FF-8B86-D011-B42D-00C04FC964FF}"]),
        ("[new] lamps", ["[new] lamps"]),
        ("[2 pack]", ["[2 pack]"]),
        ("oak, pine", ["oak", "pine"]),
        ("oak, pine|ash", ["oak, pine", "ash"]),
        (["Home &amp; Garden", " "], ["Home & Garden"]),
    ],
)
def test_keywords_are_always_a_list(read, cell, keywords):
    assert read(json.dumps({"id": 1, "tags": cell}), {"tags": "keyword"})["tags"].to_list() == [keywords]


FENCED = '```html\n<script src="/a.js"></script>\n<!-- why -->\n  <p>&lt;</p>\n```'


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('<p class="a">Oak&nbsp;&amp; <b>a</b>sh</p><p>a < b</p><script>x()</script>', "Oak & ash\na < b"),
        ("one<br>two", "one\ntwo"),
        ("<p>Use vector&lt;int&gt;</p>", "Use vector<int>"),
        ("Tom &amp; Jerry", "Tom & Jerry"),
        ("<p></p>", None),
        ("<details><summary>ERR_<wbr>SSL</summary><kbd>Ctrl</kbd>+<tt>C</tt></details>", "ERR_SSL\nCtrl+C"),
        ("<p>Set:</p><pre><code>a:\n  b: &lt;i&gt;\n\nc: 1</code></pre>", "Set:\na:\n  b: <i>\n\nc: 1"),
        ("Write `<b>` or `&lt;`.<br>It`s <b>bold</b>, isn`t it", "Write `<b>` or `&lt;`.\nIt`s bold, isn`t it"),
        ("<p>Hi</p><script>go(`a`)</script><!-- `b` -->", "Hi"),
        ("<div>\n\n    <b>Laid out</b>\n</div>", "Laid out"),
        (f"<b>Load</b> it:\n{FENCED}\nDone", f"Load it:\n{FENCED}\nDone"),
        ("Use:\n\n    <p>&amp;</p>\n\nDone<br>", "Use:\n\n    <p>&amp;</p>\n\nDone"),
        ("<ac:plain-text-body><![CDATA[ls -l]]></ac:plain-text-body>", "ls -l"),
        (["one", "two"], "one, two"),
        *[(plain, plain) for plain in ["a < b and c > d", "vector<int>", "Box<b>", "R&D ?a=1&copy=2", "[1984]"]],
    ],
)
def test_only_real_html_is_stripped(read, cell, text):
    assert read(json.dumps({"id": 1, "body": cell}), {"body": "text"})["body"].to_list() == [text]


def test_absent_columns_are_allowed_only_in_a_partial_file(read):
    assert read("id,title\n1,Oak\n", partial=True).rows() == [("1", "Oak", [], None, None)]
    with pytest.raises(InputError, match="no column 'tags', 'price', 'added'; it has id, title"):
        read("id,title\n1,Oak\n")


def test_a_header_alone_is_no_documents(read):
    assert read("id,title,tags,price,added\n").is_empty()


def test_exact_duplicates_collapse(read):
    assert read("id,tags\n2,a|b\n1,c\n2,a|b\n", partial=True)[ID].to_list() == ["2", "1"]


def test_a_closing_row_of_sums_is_not_a_document(read):
    assert read("id,title,price\n1,Oak,5\nTotal,,5\n", partial=True)[ID].to_list() == ["1"]
    assert read("id,title,price\n1,Oak,5\ntotal,Cereal,\n", partial=True)[ID].to_list() == ["1", "total"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,title\n1,Oak\n2,Rug\n1,Ash\n", "line 4: id '1' is also at line 2.*catalog.duplicates"),
        ("id,title\n1,Oak\n,Rug\n", "line 3: id is blank"),
        ("id,price\n1,5\n2,ask us\n", "line 3: price 'ask us' is not a number.*leave it blank"),
        ("id,added\n1,2024-02-30\n", "line 2: added '2024-02-30' is not a date"),
        ("id,added\n1,01/02/2024\n", "line 2: added '01/02/2024' could have the day or the month first"),
        ("title,price\nOak,5\n", "no column 'id'"),
    ],
)
def test_a_mistake_names_its_place(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, partial=True)
