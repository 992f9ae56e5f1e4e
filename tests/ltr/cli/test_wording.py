"""What commands print for people: what happened, then what to do next, then the figures."""

import pytest
import typer
from typer.testing import CliRunner

from ltr.cli import app
from ltr.features.lifecycle.journal import Training, record
from ltr.training.trained import Trained

FEW = "too little evidence: 3 searches by people are in the log, and at least 97 more are needed"


@pytest.fixture
def workspace(make_workspace):
    return make_workspace(["lamp", "rug"])


def printed(folder, *arguments):
    return CliRunner().invoke(app, ["-C", str(folder), *map(str, arguments)]).stdout.splitlines()


def test_a_next_step_can_be_pasted_wherever_the_workspace_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "catalog.csv").write_text("id,title\n1,Oak desk\n2,Red kettle\n")
    for folder, command in ((".", "`ltr index`"), ("my shop", "`ltr -C 'my shop' index`")):
        happened, step, *_ = printed(folder, "init", "catalog.csv")
        assert happened.startswith("Created a workspace")
        assert step == f"Next: Check the roles below, correct any in ltr.toml, then run {command}."


def test_a_training_leads_with_its_verdict(workspace, monkeypatch):
    trained = Trained(False, FEW, "m1", "r1", "blend", [], ["left out 2 searches by bots"], {"ndcg/blend": 0.5})
    monkeypatch.setattr("ltr.pipeline.Pipeline.train", lambda self, tuning_trials: trained)
    happened, step, note, *figures = printed(workspace.root, "train")
    assert happened == (f"Not promoted: search stays as it was, and model m1 is only stored. There is {FEW}.")
    assert step.startswith("Next: Add more clicks") and step.endswith("promote m1`.")
    assert note == "Note: left out 2 searches by bots"
    assert ["blend", "(untrained)", "0.500"] in [line.split() for line in figures]


def test_status_and_models_word_a_refusal_as_training_did(workspace):
    for _ in range(3):
        record(workspace, Training(passed=False, promoted=False, reason=FEW, model=None, run_id="", inputs=""))
    happened, silence, refusals, *_ = printed(workspace.root, "status")
    assert happened == "No trained model is live. Found 2 problems."
    assert silence.startswith("Problem: the log has no search yet; add your click log with `ltr ingest`")
    assert refusals.startswith(f"Problem: the last 3 trainings were refused. The latest: There is {FEW}. Add more")
    assert f"  There is {FEW}." in printed(workspace.root, "models")


def test_a_night_says_first_whether_it_failed(workspace, configure):
    assert printed(workspace.root, "nightly")[0].startswith("The nightly job finished. There was nothing new")
    configure(workspace.root, nightly={"sources": ["nowhere.csv"]})
    assert printed(workspace.root, "nightly")[0] == "The nightly job had 1 error. Its other steps ran."


def test_a_key_is_alone_on_standard_output(workspace):
    [key] = printed(workspace.root, "key")
    assert (key.count("."), " " in key) == (2, False)


def test_every_argument_and_option_has_help():
    commands = dict(typer.main.get_command(app).commands)
    commands |= commands.pop("experiment").commands
    assert [(name, each.name) for name, command in commands.items() for each in command.params if not each.help] == []
