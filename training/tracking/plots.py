"""The figures of a run and of its report."""

import warnings
from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ltr.ranking.messages import Ranker
from ltr.training.evaluation.summary import Summary
from ltr.training.labels.click_model import POSITIONS, ClickModel

COLOURS: dict[Ranker, str] = {
    "bm25": "#8a8f98",
    "vector": "#56b4e9",
    "sparse": "#d55e00",
    "late-interaction": "#7b4fb0",
    "rrf": "#009e73",
    "blend": "#e69f00",
    "cross-encoder": "#cc79a7",
    "lambdamart": "#0050a0",
}
_TOP_FEATURES = 25
_CHINESE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei")


def position_curve(model: ClickModel, raw_rates: Mapping[int, float]) -> bytes:
    figure, axes = _canvas(f"Click rate by position (correction: {model.correction})", "Position", "Click rate")
    slots = list(raw_rates)
    axes.plot(POSITIONS[slots], model.relevant[slots], "o-", color=COLOURS["lambdamart"], label="if relevant")
    axes.plot(POSITIONS[slots], list(raw_rates.values()), "o--", color=COLOURS["bm25"], label="as logged")
    axes.plot(POSITIONS[slots], model.irrelevant[slots], "o-", color=COLOURS["blend"], label="if irrelevant")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return _png(figure)


def feature_importance(gains: Mapping[str, float]) -> bytes:
    names = sorted(gains, key=gains.__getitem__)[-_TOP_FEATURES:]
    figure, axes = _canvas("Feature importance", "Share of the trees' gain", "", height=6)
    axes.barh(range(len(names)), [gains[name] / (sum(gains.values()) or 1) for name in names], color="#0050a0")
    installed = [font for font in _CHINESE_FONTS if font in font_manager.get_font_names()]
    axes.set_yticks(range(len(names)), names, parse_math=False, fontfamily=["DejaVu Sans", *installed])
    axes.margins(y=0.01)
    return _png(figure)


def learning_curve(curves: Mapping[str, Sequence[float]]) -> bytes:
    figure, axes = _canvas("Learning curve", "Trees", "nDCG@10 on the training labels")
    for name, values in curves.items():
        axes.plot(np.arange(1, len(values) + 1), values, label=name)
    axes.legend(frameon=False)
    return _png(figure)


def gains_by_segment(summary: Summary) -> bytes:
    segments = {"all": summary.rankers} | summary.segments
    figure, axes = _canvas("nDCG@10 by kind of query and traffic, with 95% intervals", "", "nDCG@10", width=9)
    for number, ranker in enumerate(summary.rankers):
        offset = (number - (len(summary.rankers) - 1) / 2) * 0.11
        points = [(i, table[ranker].ndcg) for i, table in enumerate(segments.values()) if ranker in table]
        axes.errorbar(
            [i + offset for i, _ in points],
            [score.mean for _, score in points],
            [(score.high or score.mean) - score.mean for _, score in points],
            fmt="o",
            color=COLOURS[ranker],
            label=ranker,
        )
    axes.set_xticks(range(len(segments)), [f"{name}\n{table['blend'].queries:,}" for name, table in segments.items()])
    axes.set_ylim(max(axes.get_ylim()[0], -0.02), min(axes.get_ylim()[1], 1.02))
    figure.legend(frameon=False, loc="outside lower center", ncols=len(summary.rankers))
    return _png(figure)


def recall_by_depth(summary: Summary) -> bytes:
    figure, axes = _canvas("Relevant documents found, by depth", "Depth", "Recall")
    for ranker, curve in summary.recall_by_depth.items():
        axes.plot(list(curve), list(curve.values()), "o-", markersize=4, color=COLOURS[ranker], label=ranker)
    axes.legend(frameon=False)
    return _png(figure)


def _canvas(title: str, x: str, y: str, width: float = 7, height: float = 4) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    return figure, axes


def _png(figure: Figure) -> bytes:
    image = BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a Chinese column name, on a machine with no such font
        figure.savefig(image, format="png", dpi=120)
    return image.getvalue()
