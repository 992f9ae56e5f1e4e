"""Commands for the search team: what visitors do, and what was learnt from it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_next, say_notes
from ltr.errors import InputError
from ltr.settings import ExportKind, Layout

if TYPE_CHECKING:
    from ltr.features.insights.report import Insights


def insights(
    context: typer.Context,
    days: Annotated[
        int, typer.Option(min=1, max=3650, help="How many days to read, back from the latest search.")
    ] = 30,
    limit: Annotated[int, typer.Option(min=1, help="How many queries in each list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show what visitors search for, what finds nothing or gets no click, and which synonyms to add."""
    found = pipeline_of(context).insights(days=days, limit=limit)
    if as_json:
        return print_json(found)
    if not found.days:
        return say("Nobody has searched yet. Run `ltr serve`, or add a log with `ltr ingest`.")
    say(f"Visitors made {found.searches:,} searches from {found.days[0].date} to {found.days[-1].date}.", style="bold")
    if found.synonyms:
        say_next(context, "Review the proposed synonyms at the end, and add the good ones to ltr.toml.")
    elif found.zero_results or found.no_clicks:
        say_next(context, "Try the queries with no result or no click in `ltr search`. A synonym or a rule may help.")
    _print_days(found)
    _print_queries(found)
    if found.synonyms:
        rows = [
            (each.typed, each.meant, each.evidence, each.visitors, " → ".join(each.example)) for each in found.synonyms
        ]
        print_table(["Proposed synonym", "For", "Evidence", "Visitors", "Example"], rows)
        say("To take them all, replace `synonyms` and any `also_finds` under [queries] in ltr.toml with these lines:")
        say("", found.synonym_settings)
    notes = [f"left out {found.bot_searches:,} searches by bots"] if found.bot_searches else []
    if found.most_searches:
        notes.append(f"only the latest {found.most_searches:,} searches were read")
    say_notes(notes)


def export(
    context: typer.Context,
    kind: Annotated[ExportKind, typer.Argument(help="What to write.")],
    layout: Annotated[Layout | None, typer.Option("--format", help="The layout of judgments. Default: trec.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. Default: the folder `exported`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write judgments from clicks, boosts, synonyms or suggestions, for another search engine."""
    if layout and kind != "judgments":
        raise InputError("--format is for judgments only.")
    exported = pipeline_of(context).export(kind, out, layout=layout or "trec")
    if as_json:
        return print_json(exported)
    say(f"Wrote {exported.rows:,} {kind} to {exported.path}.", style="bold")
    if exported.queries_path:
        say(f"The queries' texts are in {exported.queries_path}.")
    if exported.rows:
        say_next(context, "Load the file into your engine; docs/insights.md in ltr's manual says how.")
    else:
        say_next(context, "The log has too little to give any. Add more clicks with `ltr ingest`, then export again.")
    say_notes(exported.notes)


def _print_days(found: "Insights") -> None:
    rows = []
    for day in found.days:
        moves = [f"{each.action} {each.model or ''}" for each in found.releases if each.date == day.date]
        rates = _percent(day.click_rate), _percent(day.zero_result_rate)
        rows.append((day.date, f"{day.searches:,}", *rates, ", ".join(moves)))
    print_table(["Day", "Searches", "With a click", "With no result", "Release"], rows)


def _print_queries(found: "Insights") -> None:
    top = [(each.query, f"{each.searches:,}", _percent(each.click_rate)) for each in found.top]
    print_table(["Top queries", "Searches", "With a click"], top)
    if found.rising:
        rising = [(each.query, f"{each.searches:,}", f"{each.expected:,.0f}") for each in found.rising]
        print_table(["Rising queries", "Searches lately", "Searches expected"], rising)
    for heading, queries in (("With no result", found.zero_results), ("Never clicked", found.no_clicks)):
        if queries:
            print_table([heading, "Searches"], [(each.query, f"{each.searches:,}") for each in queries])


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
