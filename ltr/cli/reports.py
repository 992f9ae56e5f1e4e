"""An evaluation, for the terminal."""

import typer

from ltr.cli.output import print_table, say, say_next, say_notes
from ltr.measures.statistics import Estimate
from ltr.training.evaluation.evaluate import Evaluation
from ltr.training.evaluation.summary import BASELINE, Summary

EXAMPLES = 3


def print_report(context: typer.Context, report: Evaluation) -> None:
    say(_finding(report), style="bold")
    say_next(context, f"Open {report.report} for the full report.")
    say_notes(report.notes)
    if report.summary:
        say("", "± and the ranges in brackets are 95% confidence intervals.")
        _print_summary(report.summary)
    if report.rules:
        rows = [(cost.rule, cost.change, f"{cost.changed_pages:.0%}") for cost in report.rules]
        print_table(["Rule", "Change in nDCG@10", "First pages changed"], rows)
    if report.probes:
        print_table(
            ["Probes (generated queries)", "Count", "Document ranked first", "In the top ten"],
            [(kind, row.probes, f"{row.first:.1%}", f"{row.first_page:.1%}") for kind, row in report.probes.items()],
        )


def _finding(report: Evaluation) -> str:
    if report.summary is None and not report.probes:
        return "There is nothing to probe: no identifier or word in the catalog belongs to one document alone."
    if report.summary is None:
        return "Searched for identifiers and rare terms, to see whether each finds the one document that has it."
    summary = report.summary
    judged = f"On {summary.queries:,} queries of {report.judgments},"
    # By the paired gain, since the cross-encoder's own mean is over a sample.
    gains = {name: row.gain for name, row in summary.rankers.items() if row.gain and row.gain.clearly_positive}
    if not gains:
        return f"{judged} no ranker is measurably better than the {BASELINE} (the untrained ranking)."
    best = max(gains, key=lambda name: gains[name].mean)
    return f"{judged} {best} gains most over the {BASELINE} (the untrained ranking): {gains[best].mean:+.3f} nDCG@10."


def _print_summary(summary: Summary) -> None:
    rankers = summary.rankers.items()
    print_table(
        ["Ranker", "nDCG@10", "MRR", "Recall@10", "Hit rate@10", "p50/p99 (ms)"],
        [
            (name, *map(_spread, (row.ndcg, row.mrr, row.recall, row.hit_rate)), f"{row.p50_ms:.0f}/{row.p99_ms:.0f}")
            for name, row in rankers
        ],
    )
    print_table(
        ["Ranker", "Queries", f"nDCG@10 minus the {BASELINE}'s", "p (paired)", "nDCG@10, judged only"],
        [(name, row.queries, row.gain, _p_value(row.gain), _spread(row.pool_ndcg)) for name, row in rankers],
    )
    print_table(
        ["nDCG@10 by kind of query", "Queries", *summary.rankers],
        [
            (segment, table[BASELINE].queries, *(f"{table[n].ndcg.mean:.3f}" if n in table else "" for n, _ in rankers))
            for segment, table in summary.segments.items()
        ],
    )
    depths = summary.recall_by_depth[BASELINE]
    print_table(
        ["Recall at depth", *map(str, depths)],
        [
            (name, *(f"{curve[d]:.3f}" if d in curve else "" for d in depths))
            for name, curve in summary.recall_by_depth.items()
        ],
    )
    if moved := [*summary.wins[:EXAMPLES], *summary.losses[:EXAMPLES]]:
        before, after = summary.compared
        print_table(
            ["Biggest wins and losses", f"nDCG@10, {after} minus {before}"],
            [(row.query[:60], f"{row.gain:+.2f}") for row in moved],
        )


def _spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.mean:.3f}" + (f" ±{estimate.high - estimate.mean:.3f}" if estimate.high is not None else "")


def _p_value(gain: Estimate | None) -> str:
    if gain is None or gain.p_value is None:
        return ""
    return "<0.001" if gain.p_value < 0.001 else f"{gain.p_value:.3f}"
