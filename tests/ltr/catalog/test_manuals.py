"""A folder of documents as the catalog."""

import json

import pytest

import ltr
from ltr.catalog.manuals.folder import holds_documents, read_folder
from ltr.errors import InputError
from ltr.text.passages import passages_of

CODE = 'server:\n  port: 80\n  page: "<b>&amp;</b>"'
MENU = "".join(f'<li><a href="page{number}.html">Chapter {number}</a></li>' for number in range(6))
ONE_PAGE = {
    "markdown": f"# Ports\n\n<!-- unfinished -->\n\nSet it.\n\n[it]: a.html\n## Example\n\n```\n{CODE}\n```\n",
    "html": f"""<html><head><title>Ports | Gateway</title><script>track()</script></head><body>
        <header>Gateway</header><nav>Home</nav><ul>{MENU}</ul><h1>Ports<a class="headerlink" href="#">¶</a></h1>
        <p>Set
        <b>it</b>.</p><h2 id="example">Example<a href="#example">#</a></h2>
        <pre><code>{CODE.replace("&", "&amp;").replace("<", "&lt;")}</code></pre><footer>Copyright</footer>""",
    "rst": "Ports\n=====\n\n.. unfinished\n\n.. toctree::\n\n   other\n\n"
    + "Set :ref:`it <setting>`.\n\nExample\n-------\n\n"
    + ".. code-block:: yaml\n   :caption: ports\n   :linenos:\n\n   "
    + CODE.replace("\n", "\n   "),
}


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def rows(folder, files):
    return next(read_folder(written(folder, files)).tables).frame.to_dicts()


@pytest.fixture
def indexed(tmp_path):
    def index(files):
        pipeline = ltr.Pipeline(tmp_path)
        pipeline.init(written(tmp_path / "docs", files))
        pipeline.configure(models={"encoder": "", "cross_encoder": ""})
        pipeline.index()
        return pipeline

    return index


def found(pipeline, query, **options):
    return [hit["id"] for hit in ltr.load(pipeline.folder).search(query, **options)["hits"]]


@pytest.mark.parametrize("kind", ONE_PAGE)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_every_format_gives_the_same_words_headings_and_code(tmp_path, kind, saved):
    (row,) = rows(tmp_path, {f"ports.{kind.upper()}": saved(ONE_PAGE[kind])})
    text = row["text"]
    passages = [(text[each.start : each.end].split(), each.anchor) for each in passages_of(text)]
    assert row["title"] == "Ports"
    assert passages == [(["#", "Ports", "Set", "it."], "ports"), (f"## Example ``` {CODE} ```".split(), "example")]
    assert CODE in text


def test_a_pages_lists_tables_and_definitions(tmp_path):
    page = """<div class="sidebar">Menu</div><div role="main"><section id="codes"><h2>All codes</h2>
    <ul><li><p>One</p></li><li>Two<br>lines</li></ul>
    <table><tr><th>Code<th>Means</tr><tr><td>E1<td><p>Full</p><p>disk</p></tr></table>
    <dl><dt id="E2">error E2</dt><dd>Busy.</dd></dl><p>Retry both.</p></section></div>"""
    (row,) = rows(tmp_path, {"error_codes.html": page})
    assert row["title"] == "error codes"
    assert row["text"].split("\n\n") == [
        "## All codes {#codes}\n- One\n- Two\nlines",
        "| Code | Means |\n| E1 | Full disk |",
        "##### error E2 {#E2}",
        "Busy.",
        "#####",
        "Retry both.",
    ]


def test_restructured_text_keeps_what_docutils_does_not_know_and_includes_no_file(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("swordfish")
    source = f""":tags: api\n\n.. py:function:: connect(host)\n   :async:\n\n   Opens a :term:`socket`.\n
.. versionadded:: 2.1\n   Time-outs.\n\n.. include:: {secret}\n\n.. csv-table::\n   :file: {secret}\n
=== ===\nbroken table\n=== ===\n"""
    (row,) = rows(tmp_path / "docs", {"api.rst": source})
    assert row["tags"] == "api"
    assert passages_of(row["text"])[0].headings == ("connect(host)",)
    assert [words for words in ("Opens a socket.", "Time-outs.", "broken table") if words not in row["text"]] == []
    assert "swordfish" not in row["text"]


def test_a_path_becomes_a_link_that_can_be_followed(indexed):
    pipeline = indexed({"C# 指南.md": "# Keys\n\nRotate them.[^1]\n\n[^1]: Yearly"})
    (hit,) = ltr.load(pipeline.folder).search("yearly", passages=True)["hits"]
    assert (hit["id"], hit["passage"]["link"]) == ("C# 指南.md", "C%23%20指南.md#keys")


def test_front_matter_becomes_columns(indexed):
    pipeline = indexed(
        {
            "guide/a.md": "---\nTitle: Keys\nversion: 1.10\ntags: [tls, keys]\ngroups: staff, admin\n"
            "url: https://docs.example/a\nlayout: wide\n---\nRotate them.",
            "b.md": '+++\ntitle = "Ports"\nversion = "v2"\ntags = "tls, net"\n+++\nOpen them.',
            "c.md": "---\ndraft: true\n---\nUnfinished.",
            "e.md": "---\npublished: false\n---\nUnfinished too.",
            "d.md": "---\n\nA rule, and not front matter.\n\n---\n",
        }
    )
    columns = pipeline.workspace.settings.catalog.columns
    assert (columns["groups"], "layout" in columns) == ("private", False)
    assert ltr.load(pipeline.folder).document("guide/a.md")["fields"] == {
        "title": "Keys",
        "link": "https://docs.example/a",
        "section": ["guide"],
        "tags": ["tls", "keys"],
        "version": ["1.10"],
    }
    assert sorted(found(pipeline, "", filters={"tags": "tls"})) == ["b.md", "guide/a.md"]
    assert (found(pipeline, "unfinished"), found(pipeline, "rule")) == ([], ["d.md"])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.md", "---\ngroups: [staff\n---\nSecret.", r"a\.md: its front matter is not valid YAML"),
        ("a.html", "<div>" * 5000 + "deep", r"a\.html: its tags are nested too deeply"),
        ("a.md", "", "no Markdown, HTML"),
    ],
    ids=["front matter", "nesting", "empty"],
)
def test_a_file_that_cannot_be_read_whole_is_named(tmp_path, name, content, said):
    with pytest.raises(InputError, match=said):
        rows(tmp_path, {name: content})


def test_other_files_are_counted_and_named(tmp_path):
    files = {"__future__.txt": "Plans.", "index.html": f"<h1>Index</h1><ul>{MENU}</ul>", "_build/a.md": "A copy."}
    files |= {".git/notes.md": "Hidden."} | {f"scan{number}.PDF": b"%PDF" for number in range(5)}
    catalog = read_folder(written(tmp_path, files))
    assert next(catalog.tables).frame["path"].to_list() == ["__future__.txt"]
    assert catalog.notes == [
        "left out generated or linked folders (1): _build",
        "left out .pdf files (5): scan0.PDF, scan1.PDF, scan2.PDF and 2 more",
        "left out files with no text, or only navigation (1): index.html",
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": "About", "a.csv": "id,title\n1,Oak"}, False),
        ({"a.txt": "id\ttitle\n1\tOak", "b.txt": "id,title\n2,Ash"}, False),
        ({"a.txt": "Hello, reader\nWelcome, again"}, True),
        ({"README.md": "About"}, True),
        ({"a.md": "One", "b.md": "Two", "search.json": "[]"}, True),
    ],
)
def test_a_folder_of_tables_is_still_one(tmp_path, files, expected):
    assert holds_documents(written(tmp_path, files)) is expected


def test_the_nightly_job_takes_up_changed_new_and_deleted_files(indexed):
    pages = {f"{number}.md": f"# Page {number}\n\nAbout routes." for number in range(12)}
    pipeline = indexed(pages | {"0.md": "---\nauthor: Ann\n---\nAbout zebras."})
    folder = written(pipeline.workspace.catalog, {"1.md": "About otters.", "new/2.txt": "About herons."})
    (folder / "0.md").unlink()
    report = pipeline.nightly().index
    assert (report.added, report.updated, report.removed) == (1, 1, 1)
    assert [found(pipeline, word) for word in ("zebras", "otters", "herons")] == [[], ["1.md"], ["new/2.txt"]]
    with pytest.raises(InputError, match="its path in"):
        pipeline.index(folder / "new" / "2.txt")


@pytest.mark.slow
def test_two_commands_give_answers(tmp_path, run):
    written(tmp_path / "docs", {"ports.md": ONE_PAGE["markdown"], "keys.txt": "Rotate the signing key monthly."})
    run(tmp_path, "init", "docs")
    printed = run(tmp_path, "search", "server port", "--budget", "500").stdout
    assert "ports.md#example" in printed
    assert CODE in printed


@pytest.mark.slow
def test_the_demo_answers_from_ltrs_own_manual(tmp_path, run):
    printed = run(tmp_path, "demo", "--documents", "--no-serve", "--json").stdout
    answered, off_topic = json.loads(printed)["replies"].values()
    assert any("rollback" in hit["passage"]["text"] for hit in answered["hits"])
    assert off_topic["hits"] == []
