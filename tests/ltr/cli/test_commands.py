import json
import tomllib

import pytest

from ltr.releases import read_release
from ltr.settings import DEFAULT_MODELS

CATALOG = "sku,name,price,cost\n007,Red kettle,20,9\n7,Blue steel kettle,25,11\n8,Oak writing desk,90,40\n"


def result(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_from_an_empty_folder_to_a_search(run, tmp_path):
    (tmp_path / "catalog.csv").write_text(CATALOG)
    (tmp_path / "clicks.csv").write_text(
        "search_id,timestamp,query,doc_id,position,clicked\n"
        "a,2024-01-01T10:00:00Z,kettle,007,1,0\na,2024-01-01T10:00:00Z,kettle,7,2,1\nb,never,desk,8,1,0\n"
    )

    def ltr(*arguments):
        return result(run(tmp_path, "-C", "shop", *arguments, "--json"))

    assert ltr("init", "catalog.csv")["columns"] == {"name": "title", "price": "number", "cost": "ignored"}
    assert ltr("index")["documents"] == 3
    added = ltr("ingest", "clicks.csv")
    assert (added["searches"], added["clicks"], added["skipped"]) == (1, 1, {"bad_timestamp": 1})
    assert ltr("search", "red kettle")["hits"][0]["id"] == "007"
    assert ltr("index", "--delete", "007", "8")["removed"] == 2
    status = ltr("status")
    assert [status[name] for name in ("documents", "searches", "clicks", "model")] == [1, 1, 1, None]


def test_init_picks_multilingual_models_for_chinese(run, tmp_path):
    (tmp_path / "zh.csv").write_text("编号,名称\n1,蓝牙耳机\n2,不锈钢水壶\n", encoding="utf-8")
    (tmp_path / "en.csv").write_text(CATALOG)
    for folder, arguments in {"a": ["zh.csv"], "b": ["en.csv", "--language", "zh"]}.items():
        printed = run(tmp_path, "-C", folder, "init", *arguments, "--json").stdout
        assert ("名称" in printed) == (folder == "a")
        models = tomllib.loads((tmp_path / folder / "ltr.toml").read_text(encoding="utf-8"))["models"]
        assert (models["encoder"], models["cross_encoder"]) == DEFAULT_MODELS["zh"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-C", "nowhere", "status"], "ltr init"),
        (["init", "catalog.jsonl"], "already exists"),
        (["ingest", "missing.csv"], "missing.csv"),
        (["train"], "ltr ingest"),
        (["promote", "../nope"], "ltr models"),
        (["rollback"], "nothing to roll back"),
        (["ingest"], "Name the files"),
        (["ingest", "--undo"], "nothing to undo"),
        (["index", "--undo"], "no earlier index"),
        (["backup", "."], "already exists"),
        (["experiment", "start", "bm25", "best"], "name a ranker"),
        (["experiment", "report"], "No experiment"),
        (["evaluate"], "--probes"),
        (["search", "lamp", "--ranker", "best"], "ranker"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(run, make_workspace, arguments, message):
    done = run(make_workspace(["lamp"]).root, *arguments)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr


def test_a_terminal_that_lacks_a_character_still_gets_the_result(run, make_workspace):
    done = run(make_workspace(["lamp 灯"]).root, "search", "lamp", PYTHONIOENCODING="ascii")
    assert (done.returncode, "lamp \\u706f" in done.stdout) == (0, True)


def test_a_misspelt_setting_is_named(run, make_workspace):
    path = make_workspace(["lamp"]).root / "ltr.toml"
    path.write_text(path.read_text() + "[recall]\nrff_k = 60\n")
    assert "recall.rff_k: unknown name" in run(path.parent, "status").stderr


def test_models_are_listed_rolled_back_and_promoted(run, training_run, copy_of):
    folder, model = copy_of(training_run[0]).root, training_run[1].model
    assert result(run(folder, "rollback", "--json"))["model"] is None
    assert f"Model {model} is live" in run(folder, "promote", model).stdout
    listed = result(run(folder, "models", "--json"))
    assert [move["model"] for move in listed["history"]] == [model, None, model]
    assert "lambdamart, passed, live" in run(folder, "models").stdout


def test_a_slip_in_the_settings_does_not_hold_back_a_rollback(run, champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    (workspace.root / "ltr.toml").write_text("[catalog")
    said = run(workspace.root, "rollback").stderr
    assert (read_release(workspace).model, "Rolled back" in said, "not valid TOML" in said) == (None, True, True)


def test_a_night_from_the_command_line(run, champion_shop, copy_of):
    workspace = copy_of(champion_shop)
    assert result(run(workspace.root, "nightly", "--json"))["reason"] == "nothing new to learn from"
    with workspace.writing():
        second = run(workspace.root, "nightly")
    assert (second.returncode, "Another ltr command" in second.stderr) == (1, True)

    (workspace.root / "logs" / "1.csv").write_text("sku,price\n1,2\n")
    failed = run(workspace.root, "nightly")
    assert (failed.returncode, "1.csv has no column" in failed.stderr) == (2, True)
    checked = run(workspace.root, "status", "--check")
    assert (checked.returncode, "1.csv has no column" in checked.stdout) == (1, True)


def test_evaluate_prints_every_ranker_and_adds_its_report_to_the_run(run, trained_shop, copy_of, shop_judgments):
    workspace = copy_of(trained_shop)
    shop_judgments[1].write_csv(workspace.root / "test.csv")
    printed = run(workspace.root, "evaluate", "test.csv", "--cross-encoder-queries", 2).stdout
    assert all(word in printed for word in ("lambdamart", "cross-encoder", "MRR", "Recall", "p50", "identifier"))
    [attached] = workspace.mlflow.rglob("evaluations/*.html")
    assert attached.read_bytes() == (workspace.state / "report.html").read_bytes()
