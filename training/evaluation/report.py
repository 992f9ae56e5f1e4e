"""Everything that an evaluation found, as data and as one self-contained page."""

from base64 import b64encode
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from ltr.training.evaluation.probes import ProbeKind, ProbeScores
from ltr.training.evaluation.rule_costs import RuleCost
from ltr.training.evaluation.summary import BASELINE, Summary
from ltr.training.tracking import plots


class Report(BaseModel, frozen=True):
    index: str
    model: str | None
    judgments: str | None = None  # where they came from
    judgments_version: str | None = None
    notes: list[str] = []
    summary: Summary | None = None
    rules: list[RuleCost] = []
    probes: dict[ProbeKind, ProbeScores] | None = None

    def html(self, figures: Mapping[str, bytes] = {}) -> str:
        """`figures` are further PNG images, by caption."""
        charts = {}
        if self.summary:
            charts = {"segments": plots.gains_by_segment(self.summary), "depth": plots.recall_by_depth(self.summary)}
        templates = Environment(
            loader=PackageLoader("ltr.training.evaluation", "."), autoescape=True, undefined=StrictUndefined
        )
        templates.filters["png"] = lambda image: f"data:image/png;base64,{b64encode(image).decode()}"
        return templates.get_template("report.html").render(
            report=self, baseline=BASELINE, plots=charts, figures=figures
        )
