"""`ltr init`, then reading the catalog under the settings that it wrote."""

import json
import tomllib
from datetime import UTC, datetime

import pytest

from ltr.catalog.documents import read_documents
from ltr.catalog.setup import change_settings, create_workspace, write_settings
from ltr.errors import InputError
from ltr.settings import FileSettings, Settings, read_settings


@pytest.fixture
def documents(tmp_path):
    def read(text, duplicates="refuse", **files):
        (path := tmp_path / "catalog").write_text(text, encoding="utf-8")
        settings = create_workspace(tmp_path, path, files=FileSettings(**files), duplicates=duplicates).settings
        return read_documents(path, settings.catalog, settings.files).to_dicts()

    return read


@pytest.mark.parametrize(
    ("text", "setting", "choices"),
    [
        ("id,title,x\n1,Oak,03/04/2026", "date_order", {"day-first": datetime(2026, 4, 3, tzinfo=UTC)}),
        ("id,title,x\n1,Oak,03/04/2026", "date_order", {"month-first": datetime(2026, 3, 4, tzinfo=UTC)}),
        ("id;title;x\n1;Oak;1,234", "decimal_mark", {",": 1.234}),
        ("id;title;x\n1;Oak;1,234", "decimal_mark", {".": 1234}),
        ("id,title,x\n1,Oak,5\n1,Oak,6", "duplicates", {"first": 5}),
        ("id,title,x\n1,Oak,5\n1,Oak,6", "duplicates", {"last": 6}),
    ],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(documents, text, setting, choices):
    with pytest.raises(InputError, match=rf"line \d.*--{setting.replace('_', '-')}.*\.{setting}"):
        documents(text)
    ((choice, value),) = choices.items()
    assert documents(text, **{setting: choice}) == [{"_id": "1", "title": "Oak", "x": value}]


def test_a_decimal_comma_is_not_applied_to_json(documents):
    assert documents('{"id": 1, "title": "Oak", "x": 1.234}', decimal_mark=",")[0]["x"] == 1.234


def test_metarank_items_are_a_catalog_in_which_each_fields_latest_value_stands(documents):
    def item(at, name, **fields):
        named = [{"name": field, "value": value} for field, value in fields.items()]
        return {"event": "item", "id": f"e{at}", "timestamp": 1_700_000_000_000 + at, "item": name, "fields": named}

    ranking = {
        "event": "ranking",
        "id": "r",
        "timestamp": 1_700_000_000_000,
        "fields": [{"name": "query", "value": "x"}],
    }
    events = [
        item(3, "007", price=8),
        item(1, "007", title="Oak", price=9, tags=["a", "b"]),
        ranking,
        item(2, 7, title="Ash"),
    ]
    assert documents("\n".join(map(json.dumps, events))) == [
        {"_id": "007", "price": 8, "title": "Oak", "tags": ["a", "b"]},
        {"_id": "7", "price": None, "title": "Ash", "tags": []},
    ]


def test_a_bulk_export_is_a_catalog(documents):
    assert documents('{"index": {"_id": "007"}}\n{"title": "Oak"}') == [{"_id": "007", "title": "Oak"}]


@pytest.mark.parametrize(
    "cell", ['"[0.25, -1e-2, 0, 0, 0, 0, 0, 1]"', "[0.25 -0.01 0 0 0 0 0 1]", "0.25|-.01|0|0|0|0|0|1"]
)
def test_a_column_of_vectors_is_recognised(documents, cell):
    first, second = documents(f"id,title,embedding\n1,Oak,{cell}\n2,Ash,")
    assert (first["embedding"], second["embedding"]) == (pytest.approx([0.25, -0.01, 0, 0, 0, 0, 0, 1]), None)


def test_init_says_when_the_encoder_cannot_read_the_catalog(tmp_path, capsys):
    (tmp_path / "catalog.csv").write_text("id,title\n1,Красный чайник\n2,Синяя лампа LED\n", encoding="utf-8")
    create_workspace(tmp_path, tmp_path / "catalog.csv")
    assert "88% of the catalog's letters are not Latin" in capsys.readouterr().err


@pytest.fixture
def written(tmp_path):
    (tmp_path / "catalog.csv").write_text("id,title,price\n1,Oak desk,90\n2,Red kettle,20\n")
    return create_workspace(tmp_path, tmp_path / "catalog.csv").root / "ltr.toml"


def test_the_settings_file_has_only_what_people_change_each_under_a_comment(written):
    text = written.read_text()
    sections = tomllib.loads(text)
    assert list(sections) == ["format", "catalog", "api", "queries", "nightly", "models", "ingest", "training"]
    assert (list(sections["models"]), "docs/settings.md" in text) == (["encoder", "cross_encoder"], True)
    lines = text.splitlines()
    for name in ("path", "id", "timezone", "fields", "snippet", "filters", "synonyms", "sources", "encoder"):
        at = next(number for number, line in enumerate(lines) if line.startswith(f"{name} = "))
        assert (lines[at - 1].startswith("# "), lines[at - 2].startswith("#")) == (True, False), name


@pytest.mark.parametrize(
    "changes",
    [
        {"catalog": {"format": "shopify", "duplicates": "last"}, "funnel": {"browse": ["-price"]}},
        {"catalog": {"format": "documents", "passages": "body", "timezone": "Asia/Shanghai"}},
        {
            "catalog": {"path": "", "id": "_id"},
            "cluster": {"hosts": ["http://search:9200"], "index": "a", "attach": True},
        },
        {"bm25": {"boosts": {"title": 2}, "k1": 2}, "queries": {"also_finds": {"笔记本": ["macbook"]}}},
        {"ingest": {"scores": ["old"], "columns": {"term": "query"}}, "rules": [{"action": "hide", "ids": ["1"]}]},
    ],
)
def test_any_other_setting_is_kept_whether_ltr_writes_it_or_it_is_added_later(tmp_path, changes):
    catalog = {"path": "a.csv", "id": "id", "columns": {"title": "title", "body": "text", "price": "number"}}
    wanted = Settings.model_validate(changes | {"catalog": catalog | changes.get("catalog", {})})
    write_settings(tmp_path, wanted)
    assert read_settings(tmp_path / "ltr.toml") == wanted
    write_settings(tmp_path, Settings.model_validate({"catalog": catalog}))
    change_settings(tmp_path, changes)
    assert read_settings(tmp_path / "ltr.toml") == wanted


def test_a_heading_that_is_pasted_a_second_time_is_explained(written):
    written.write_text(written.read_text() + '[nightly]\nsources = ["logs"]\n')
    with pytest.raises(InputError, match=r"nightly.*may appear only once"):
        read_settings(written)
