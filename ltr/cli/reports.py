"""An evaluation, for the terminal."""

from ltr.cli.output import print_table, say, say_notes
from ltr.measures.statistics import Estimate
from ltr.training.evaluation.report import Report
from ltr.training.evaluation.summary import BASELINE, Summary

EXAMPLES = 3


def print_report(report: Report) -> None:
    if report.summary:
        say(f"{report.summary.queries:,} queries of {report.judgments}; ± is a 95% interval.", style="bold")
        _print_summary(report.summary)
    if report.rules:
        rows = [(cost.rule, cost.change, f"{cost.changed_pages:.0%}") for cost in report.rules]
        print_table(["Rule", "Change in nDCG@10", "First pages changed"], rows)
    if report.probes:
        print_table(
            ["Probes", "Drawn", "Found first", "On the first page"],
            [(kind, row.probes, f"{row.first:.1%}", f"{row.first_page:.1%}") for kind, row in report.probes.items()],
        )
    elif report.summary is None:
        say("The catalog has no identifier or word that belongs to one document alone.")
    say_notes(report.notes)


def _print_summary(summary: Summary) -> None:
    rankers = summary.rankers.items()
    print_table(
        ["Ranker", "nDCG@10", "MRR", "Recall@10", "Hit rate@10", "p50/p99 ms"],
        [
            (name, *map(_spread, (row.ndcg, row.mrr, row.recall, row.hit_rate)), f"{row.p50_ms:.0f}/{row.p99_ms:.0f}")
            for name, row in rankers
        ],
    )
    print_table(
        ["Ranker", "Queries", f"nDCG against the {BASELINE}", "Paired p", "Pool nDCG"],
        [(name, row.queries, row.gain, _p_value(row.gain), _spread(row.pool_ndcg)) for name, row in rankers],
    )
    print_table(
        ["nDCG@10", "Queries", *summary.rankers],
        [
            (segment, table[BASELINE].queries, *(f"{table[n].ndcg.mean:.3f}" if n in table else "" for n, _ in rankers))
            for segment, table in summary.segments.items()
        ],
    )
    depths = summary.recall_by_depth[BASELINE]
    print_table(
        ["Recall at", *map(str, depths)],
        [
            (name, *(f"{curve[d]:.3f}" if d in curve else "" for d in depths))
            for name, curve in summary.recall_by_depth.items()
        ],
    )
    if moved := [*summary.wins[:EXAMPLES], *summary.losses[:EXAMPLES]]:
        before, after = summary.compared
        print_table(
            ["Won and lost most", f"{after} less {before}"], [(row.query[:60], f"{row.gain:+.2f}") for row in moved]
        )


def _spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.mean:.3f}" + (f" ±{estimate.high - estimate.mean:.3f}" if estimate.high is not None else "")


def _p_value(gain: Estimate | None) -> str:
    if gain is None or gain.p_value is None:
        return ""
    return "<0.001" if gain.p_value < 0.001 else f"{gain.p_value:.3f}"
