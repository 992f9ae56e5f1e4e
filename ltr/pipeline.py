"""The whole loop, from a notebook or a scheduler. The `ltr` command calls these same methods.

Training's modules are imported when they are needed, since MLflow and LightGBM take seconds.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ltr import releases
from ltr.backup import back_up
from ltr.catalog.setup import change_settings, create_from_guess, create_workspace
from ltr.errors import InputError, LtrError
from ltr.features.events.ingest.ingest import Ingested, ingest
from ltr.features.events.ingest.sources import read_sources_again, undo_ingest
from ltr.features.events.log import EventLog
from ltr.features.events.privacy import erasure
from ltr.features.events.store import Batch
from ltr.features.insights.report import Insights, read_insights
from ltr.features.lifecycle.experiments import Experiment, Experiments, Goal, start_experiment, stop_experiment
from ltr.features.lifecycle.journal import Journal
from ltr.features.lifecycle.models import list_models, model_problem
from ltr.features.lifecycle.promotion import promote_by_hand, roll_back_release
from ltr.features.lifecycle.status import Status, read_status
from ltr.index.build.standing import StandingEdit, list_edits, revert
from ltr.index.build.undo import undo_index
from ltr.index.build.update import IndexReport, update_index
from ltr.index.cluster.attached_catalog import guess_attached
from ltr.index.cluster.managed_owner import disown
from ltr.results import (
    ExportedFeatures,
    Initialised,
    LabellingSheet,
    ModelHistory,
    Moved,
    NightlyError,
    NightResult,
    Publication,
    UndoneBatch,
    UndoneIndex,
)
from ltr.serving.experiments.experiment_report import ExperimentReport, report_experiment
from ltr.serving.order_cache import OrderCache
from ltr.serving.signing import SignedKey, sign_key
from ltr.settings import Duplicates, ExportKind, FileSettings, Language, Layout, Part, merge_into, validated_settings
from ltr.storage import inventory
from ltr.storage.atomic import versions_in
from ltr.training.counting import count_popular
from ltr.training.forgetting import erase_from_models
from ltr.training.nightly import run_nightly
from ltr.training.replicas import replicas_of
from ltr.training.trained import Trained
from ltr.workspace import Folder, Workspace

if TYPE_CHECKING:
    from ltr.serving.bento.build import BuiltBento
    from ltr.training.evaluation.evaluate import Evaluation
    from ltr.training.exporting.export import Exported

File = str | PathLike[str]
PAUSED = "automatic promotion is paused until you run `ltr resume`"


class Pipeline:
    """`ltr.Pipeline("shop")` works on the workspace in that folder. ltr.toml is read afresh by every call."""

    def __init__(self, folder: File = ".", **overrides: Any) -> None:
        """`overrides` stand in for sections of ltr.toml, and are not written there: `files={"sheets": ["May"]}`."""
        self.folder = Path(folder).expanduser().resolve()
        self._overrides = overrides

    @property
    def workspace(self) -> Workspace:
        workspace = Workspace.open(self._own_folder().root)
        if not self._overrides:
            return workspace
        values = workspace.settings.model_dump()
        merge_into(values, self._overrides)
        return replace(workspace, settings=validated_settings(values))

    # The catalog

    def init(
        self,
        catalog: File,
        *,
        id_column: str | None = None,
        language: Language | None = None,
        duplicates: Duplicates = "refuse",
    ) -> Initialised:
        """Write ltr.toml, from a catalog's file or folder, or from the address of an index on a cluster."""
        if str(catalog).startswith(("http://", "https://")):
            if id_column:
                raise InputError("An attached index's documents go by their _id, so it takes no --id.")
            cluster, guess = guess_attached(str(catalog))
            workspace = create_from_guess(self.folder, guess, language, cluster=cluster)
        else:
            files = FileSettings(**self._overrides.get("files", {}))
            workspace = create_workspace(self.folder, Path(catalog), id_column, language, files, duplicates)
        settings = workspace.settings
        return Initialised(id=settings.catalog.id, columns=settings.catalog.columns, **settings.models.model_dump())

    def configure(self, **sections: Any) -> None:
        """Change ltr.toml: `configure(bm25={"k1": 2}, catalog={"columns": {"cost": "number"}})`."""
        change_settings(self._own_folder().root, sections)

    def index(
        self, file: File | None = None, *, delete: Sequence[str] = (), confirm: bool = False, take_over: bool = False
    ) -> IndexReport:
        """Bring the index up to date with the catalog, then add the documents of `file` and `delete` these ids."""
        workspace = self.workspace
        if take_over:
            disown(workspace)
        ids = [delete] if isinstance(delete, str) else delete
        report = update_index(workspace, _path(file), ids, confirmed=confirm)
        replicas_of(workspace).tell()
        return report

    def undo_index(self) -> UndoneIndex:
        workspace = self.workspace
        version, documents = undo_index(workspace)
        replicas_of(workspace).tell()
        return UndoneIndex(index=version, documents=documents)

    def edits(self, ids: Sequence[str] = ()) -> list[StandingEdit]:
        """The edits and deletions that stand over the catalog, of these documents or of all."""
        return list_edits(self._own_folder(), [ids] if isinstance(ids, str) else ids)

    def drop_edits(self, ids: Sequence[str]) -> list[StandingEdit]:
        """Take these documents back to their catalog rows, which restores a deleted one."""
        workspace = self.workspace
        workspace.require_editable()
        dropped = revert(workspace, [ids] if isinstance(ids, str) else ids)
        replicas_of(workspace).tell()
        return dropped

    # Events

    def ingest(
        self,
        *files: File,
        judgments: bool = False,
        golden: bool = False,
        queries: File | None = None,
        skipped: File | None = None,
    ) -> Ingested:
        """Add click logs or judgments. The same events twice change nothing."""
        paths = [Path(file) for file in files]
        if not paths:
            raise InputError("Name the files to ingest.")
        if (golden or queries) and not judgments:
            raise InputError("--golden and --queries go with --judgments.")
        if skipped and Path(skipped).exists() and any(path.exists() and path.samefile(skipped) for path in paths):
            raise InputError(f"--skipped would overwrite {skipped}, which is being ingested. Name another file.")
        workspace = self.workspace
        added = ingest(
            workspace, paths, judgments=judgments, golden=golden, queries=_path(queries), skipped_to=_path(skipped)
        )
        if not judgments:
            count_popular(workspace)
        return added

    def batches(self) -> list[Batch]:
        return EventLog(self.workspace.events).store.batches()

    def undo_ingest(self, batch: int | None = None) -> UndoneBatch:
        """Take a batch, by default the latest, out of the log."""
        workspace = self.workspace
        undone, later = undo_ingest(workspace, batch)
        count_popular(workspace)
        notes = []
        if later:
            sources = ", ".join(dict.fromkeys(each.source for each in later))
            notes.append(f"rows that later files repeated went with it; ingest those again if they overlap: {sources}")
        live_since = releases.read_release(workspace).model_since
        if live_since and live_since > undone.at:
            notes.append("the live model may have learnt from it; `ltr rollback` goes back to the one before")
        return UndoneBatch(undone=undone, notes=notes)

    def forget(self, user_id: str) -> int:
        """Erase a person's events for good, and return how many searches they were."""
        workspace = self.workspace
        with workspace.writing(wait=True):  # a training under way would learn from them
            searches = erasure.forget(EventLog(workspace.events), user_id, partial(erase_from_models, workspace))
        workspace.exported_features.unlink(missing_ok=True)  # it lists the logged queries
        OrderCache(workspace.order_cache).clear()
        count_popular(workspace)
        searches = max(searches, replicas_of(workspace).forget(user_id))
        replicas_of(workspace).tell()
        if lost := [path for path in inventory.lost_files(workspace.state) if path.is_relative_to(workspace.events)]:
            raise LtrError(f"Erased {searches:,} searches, but {inventory.loss_of(lost[0])}. Then run this again.")
        return searches

    # Learning

    def train(self, *, tuning_trials: int = 0) -> Trained:
        """Learn from the event log, and promote the model if the gate passes it. A refusal is not an error."""
        workspace = self.workspace
        from ltr.training.train import train

        replicas_of(workspace).collect()
        count_popular(workspace)
        return train(workspace, tuning_trials)

    def finetune(self, part: Part = "query", *, minutes: float = 30) -> Trained:
        """Tune the encoder's query side, `both` its sides or the `cross-encoder`, and let the gate decide."""
        workspace = self.workspace
        if part not in get_args(Part) or minutes <= 0:
            raise InputError(f"The part to tune is one of {', '.join(get_args(Part))}, and the minutes are above 0.")
        from ltr.training.finetuning.finetune import finetune

        replicas_of(workspace).collect()
        return finetune(workspace, part, minutes)

    def nightly(self, *, confirm: bool = False) -> NightResult:
        """Index, ingest, train and prune. If any step fails, `NightlyError` is raised once the others have run."""
        night = run_nightly(self.workspace, confirmed=confirm)
        if night.failures:
            raise NightlyError(night)
        return NightResult.of(night)

    def evaluate(
        self,
        judgments: File | None = None,
        *,
        queries: File | None = None,
        model: str | None = None,
        probes: bool = False,
        cross_encoder_queries: int = 200,
        out: File | None = None,
    ) -> "Evaluation":
        """Every ranker on a file of judgments, or else on the golden ones. It also writes an HTML report."""
        workspace = self.workspace
        from ltr.training.evaluation.evaluate import Question, evaluate_and_report

        question = Question(_path(judgments), _path(queries), probes, cross_encoder_queries)
        return evaluate_and_report(workspace, question, model, _path(out))

    def sample(self, queries: int = 50, *, model: str | None = None, out: File | None = None) -> LabellingSheet:
        """Write a sheet of queries and their results, for a person to grade."""
        workspace = self.workspace
        from ltr.training.evaluation.evaluate import cascade_of
        from ltr.training.evaluation.sheet import write_sheet

        path = _path(out) or workspace.root / "to-label.csv"
        sheet = write_sheet(cascade_of(workspace, model), EventLog(workspace.events), path, queries)
        return LabellingSheet(path=path, queries=sheet["query"].n_unique(), rows=sheet.height)

    def features(self, out: File | None = None) -> ExportedFeatures:
        """Write the training table, as Parquet or as LETOR text."""
        workspace = self.workspace
        from ltr.training.data.export import export_features

        path = _path(out) or workspace.exported_features
        rows, names = export_features(workspace, path)
        return ExportedFeatures(path=path, rows=rows, features=list(names))

    # For the search team

    def insights(self, *, days: int = 30, limit: int = 20) -> Insights:
        """What visitors searched for in the log's last `days`, and what went wrong for them."""
        workspace = self.workspace
        if days < 1 or limit < 1:
            raise InputError("The days and the limit are at least 1.")
        replicas_of(workspace).collect()
        return read_insights(workspace, days, limit)

    def export(self, kind: ExportKind, out: File | None = None, *, layout: Layout = "trec") -> "Exported":
        """Write what was learnt as a file for another engine. `layout` is for judgments."""
        workspace = self.workspace
        if kind not in get_args(ExportKind) or layout not in get_args(Layout):
            kinds, layouts = (", ".join(get_args(each)) for each in (ExportKind, Layout))
            raise InputError(f"What can be exported is {kinds}; and the layouts of judgments are {layouts}.")
        from ltr.training.exporting.export import export

        replicas_of(workspace).collect()
        return export(workspace, kind, layout, _path(out))

    # Releases

    def status(self) -> Status:
        return read_status(self.workspace)

    def models(self) -> ModelHistory:
        workspace = self.workspace
        return ModelHistory(
            models=list_models(workspace),
            history=list(releases.read_release(workspace).moves),
            stopped_runs=[each for each in Journal.read(workspace).trainings if each.model is None],
        )

    def promote(self, model: str | None = None) -> Moved:
        """Make a model, by default the newest, live whatever the gate said."""
        workspace = self.workspace
        stored = versions_in(workspace.models)
        if model is None and not stored:
            raise InputError("No model has been trained yet. Run `ltr train`.")
        promote_by_hand(workspace, model or stored[-1].name)
        return _announced(workspace, [])

    def rollback(self) -> Moved:
        """Go back to the model before, and pause automatic promotion. Today's documents stay."""
        folder = self._own_folder()
        withdrawn = releases.read_release(folder).model
        model = roll_back_release(folder)
        notes = []
        experiment = Experiments.read(folder).running
        if experiment and withdrawn in (experiment.a, experiment.b):
            notes.append(f"stopped experiment {stop_experiment(folder).name}, which served that model too")
        try:
            workspace = self.workspace
        except InputError as error:
            raise InputError(
                f"Rolled back to {model or 'no model'} here, but MLflow and any replicas were not told. {error}. "
                "Mend that, and for replicas run `ltr publish`."
            ) from None
        return _announced(workspace, notes)

    def resume(self) -> bool:
        """Let the gate promote again after a rollback. Returns whether it was paused."""
        return releases.resume(self.workspace)

    def publish(self) -> Publication:
        """Send all that is live to MLflow afresh, for replicas."""
        workspace = self.workspace
        if not workspace.settings.cluster.publish:
            raise InputError("Set cluster.publish in ltr.toml first, so that every later release is sent too.")
        from ltr.training.tracking.publishing import publish

        publish(workspace, afresh=True)
        release = releases.read_release(workspace)
        return Publication(name=workspace.settings.training.registered_model, index=release.index, model=release.model)

    def bento(self, packages: Sequence[str] = ()) -> "BuiltBento":
        """Build a Bento with this workspace's converted models. It also installs these `packages`."""
        workspace = self.workspace
        from ltr.serving.bento.build import build_bento

        return build_bento(workspace, [packages] if isinstance(packages, str) else packages)

    def backup(self, folder: File) -> list[str]:
        """Copy the workspace. Returns the files that ltr.toml names but that were left out."""
        return back_up(self.workspace, Path(folder))

    def accept_loss(self) -> list[Path]:
        """Go on without the files that have gone missing, and return them. The nightly job reads its sources again."""
        workspace = self.workspace
        if lost := inventory.accept_loss(workspace.state):
            read_sources_again(workspace)
        return lost

    def key(
        self,
        filter: dict[str, Any] | None = None,
        *,
        user: str | None = None,
        expires: str | timedelta | datetime = "1d",
    ) -> SignedKey:
        """A key for one visitor or tenant, signed with the admin key. It shows only what passes `filter`."""
        return sign_key(self.workspace, filter or {}, user, expires)

    # Experiments

    def start_experiment(
        self, a: str, b: str, *, interleave: bool = False, share: float = 0.5, goal: Goal = "clicks"
    ) -> Experiment:
        workspace = self.workspace
        experiment = start_experiment(workspace, a, b, "interleave" if interleave else "split", share, goal)
        replicas_of(workspace).tell()
        return experiment

    def report_experiment(self, name: str | None = None) -> ExperimentReport:
        workspace = self.workspace
        replicas_of(workspace).collect()
        return report_experiment(workspace, name)

    def stop_experiment(self) -> ExperimentReport:
        workspace = self.workspace
        stopped = stop_experiment(workspace)
        replicas_of(workspace).tell()
        return self.report_experiment(stopped.name)

    def _own_folder(self) -> Folder:
        folder = Folder.find(self.folder)
        if folder.is_replica:
            raise InputError(f"{folder.root} is a replica, which only serves. Run this where ltr trains.")
        return folder


def _announced(workspace: Workspace, notes: list[str]) -> Moved:
    from ltr.training.tracking.publishing import announce

    release = releases.read_release(workspace)
    more = [model_problem(workspace), PAUSED if release.paused else None, announce(workspace)]
    return Moved(model=release.model, notes=[*notes, *filter(None, more)])


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)
