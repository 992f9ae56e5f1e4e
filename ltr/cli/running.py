"""Commands that search, or start a server."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ltr.cli.catalog import LanguageOption
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_next, say_notes
from ltr.errors import InputError
from ltr.runtime.progress import note

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
_REASONS_SHOWN = 4


def search(
    context: typer.Context,
    query: Annotated[str | None, typer.Argument(help="What to search for. Quote it if it has spaces.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Search for each query in this file, and print a TREC run.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="How many hits. Default: 10, or 100 with --queries.")] = None,
    ranker: Annotated[str, typer.Option(help="auto, lambdamart, cross-encoder, blend, rrf, bm25 or vector.")] = "auto",
    budget: Annotated[
        int | None, typer.Option(help="Print the best passages, up to this many characters in all.")
    ] = None,
    min_confidence: Annotated[
        float, typer.Option(help="Return nothing below this confidence, from 0 to 1. Try 0.5.")
    ] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each hit ranks where it does.")] = False,
    as_json: AsJson = False,
) -> None:
    """Search from the terminal, as the service would. The search is not logged."""
    import ltr

    if (query is None) == (queries is None):
        raise InputError('Give one query, as in `ltr search "red kettle"`, or a file of them with --queries.')
    _index_new_folder(context)
    if queries:
        return _print_run(context.obj, queries, 100 if limit is None else limit, ranker, as_json)
    searcher = ltr.load(context.obj)
    settings = searcher.cascade.settings
    options = {"ranker": ranker, "explain": explain, "budget": budget, "min_confidence": min_confidence}
    options["passages"] = bool(settings.catalog.passages) and settings.catalog.passages == settings.api.snippet
    reply = searcher.search(str(query), **options, **({} if limit is None else {"limit": limit}))
    if as_json:
        return print_json(reply)
    _print_reply(reply, whole_passages=budget is not None)
    if reply["confidence"] is not None and reply["confidence"] < min_confidence:
        say(f"That is below --min-confidence {min_confidence:g}, so any hits were left out.")


def _index_new_folder(context: typer.Context) -> None:
    """A folder of documents has no guessed roles to check first, so its first search or service can index it."""
    from ltr.releases import read_release
    from ltr.workspace import Workspace

    workspace = Workspace.open(context.obj)
    is_new = not workspace.is_replica and read_release(workspace).index is None
    if is_new and workspace.settings.catalog.format == "documents":
        note("Indexing the folder first (ltr index)")
        pipeline_of(context).index()


def _print_reply(reply: dict[str, Any], *, whole_passages: bool) -> None:
    if reply["corrected_query"]:
        say(f"Corrected the spelling to: {reply['corrected_query']}")
    if reply["excluded"]:
        say(f"Left out results with: {', '.join(reply['excluded'])}")
    if reply["query_filters"]:
        say(f"Filtered by: {json.dumps(reply['query_filters'], ensure_ascii=False)}")
    rows = [(rank, hit["id"], f"{hit['score']:.3f}", _describe(hit)) for rank, hit in enumerate(reply["hits"], start=1)]
    if not rows:
        say("Nothing was found.")
    elif whole_passages:
        for passage in (hit["passage"] for hit in reply["hits"]):
            say(passage["link"], style="bold")
            say(passage["text"], "")
    else:
        print_table(["", "Id", "Score", "Result"], rows)
    confidence = (
        "" if reply["confidence"] is None else f" Confidence that there is an answer: {reply['confidence']:.2f} of 1."
    )
    say(f"Ranked by {reply['ranker']}.{confidence}")
    say_notes(reply["degraded"])


def _print_run(folder: Path, file: Path, limit: int, ranker: str, as_json: bool) -> None:
    import ltr
    from ltr.files.queries import is_beir, read_queries
    from ltr.serving.trec_run import run_lines

    queries = read_queries(file)
    lines = list(run_lines(ltr.load(folder), queries, limit, ranker, without_own=is_beir(file)))
    if as_json:
        return print_json({"queries": len(queries), "run": "".join(lines)})
    sys.stdout.writelines(lines)


def _describe(hit: dict[str, Any]) -> str:
    values = [value for value in hit["fields"].values() if value is not None and not _is_for_a_page(value)]
    lines = [" · ".join(map(str, values)) or hit["snippet"]]
    if passage := hit.get("passage"):
        lines = [passage["heading"] or lines[0], "  " + " ".join(hit["snippet"].split())]
    if (why := hit.get("explain")) and why["rules"]:
        lines.append(f"  rules: {', '.join(why['rules'])} (rank {why['rank_before_rules'] or '-'} without them)")
    if why and why["bm25"] is not None:
        legs = f"BM25 {why['bm25']:.2f} (rank {why['bm25_rank'] or '-'}), "
        lines.append(f"  {legs}cosine {why['cosine']:.2f} (rank {why['vector_rank'] or '-'})")
        parts = sorted(why["features"], key=lambda name: -abs(why["contributions"][name]))[:_REASONS_SHOWN]
        if parts:
            lines.append(
                "  moves the score most: " + ", ".join(f"{name} {why['contributions'][name]:+.2f}" for name in parts)
            )
    return "\n".join(lines)


def _is_for_a_page(value: object) -> bool:
    """A link, an image or variants."""
    return str(value).startswith(("http://", "https://", "/", "[{"))


def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs API keys.")] = "127.0.0.1",
    port: Port = 3000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes serve.")] = 1,
    follow: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run as a replica of the workspace published under this name.")
    ] = None,
) -> None:
    """Run the search API and its web page. It takes up new indexes, models and settings with no restart."""
    from ltr.serving.launch import serve
    from ltr.serving.replica.starting import prepare_replica
    from ltr.workspace import Workspace

    if follow:
        prepare_replica(context.obj.expanduser().resolve(), follow)
    else:
        _index_new_folder(context)
    serve(Workspace.open(context.obj), host, port, workers)


def bento(
    context: typer.Context,
    packages: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PACKAGE", help="Also install this package, such as boto3 for S3."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pack the service for a container, as a BentoML Bento: code, neural models and pinned requirements."""
    built = pipeline_of(context).bento(packages or [])
    if as_json:
        return print_json(built)
    say(f"Built the Bento {built.tag}, in {built.path}.", style="bold")
    say_next(context, f"To make an image, run `BENTOML_DO_NOT_TRACK=true bentoml containerize {built.tag}`.")
    say_notes(built.notes)
    say(f"It pins {len(built.requirements)} requirements. Its neural models: {', '.join(built.models) or 'none'}.")


def key(
    context: typer.Context,
    visible: Annotated[
        str,
        typer.Option(
            "--filter", metavar="JSON", help='The documents that the key may see, such as {"tenant": "acme"}.'
        ),
    ] = "{}",
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="The user_id that its searches and clicks belong to.")
    ] = None,
    expires: Annotated[
        str, typer.Option(metavar="TIME", help="When it expires: 30m, 12h, 7d, or a date and time.")
    ] = "1d",
    as_json: AsJson = False,
) -> None:
    """Make an API key for one visitor or tenant, signed with the admin key."""
    try:
        filters = json.loads(visible)
    except ValueError:
        filters = None
    if not isinstance(filters, dict):
        raise InputError('--filter takes a JSON object, such as \'{"tenant": "acme"}\'.')
    signed = pipeline_of(context).key(filters, user=user, expires=expires)
    if as_json:
        return print_json(signed)
    print(signed.key)  # alone on standard output, for $(ltr key)
    note(f"Send this key as `Authorization: Bearer KEY`. It expires at {signed.expires:%Y-%m-%d %H:%M %Z}.")


def ui(context: typer.Context, port: Port = 5000) -> None:
    """Open the MLflow UI, with each training's metrics, plots and report."""
    workspace = pipeline_of(context).workspace
    from ltr.training.tracking.mlflow_ui import open_ui

    open_ui(workspace, port)


def demo(
    context: typer.Context,
    language: Annotated[LanguageOption, typer.Option(help="The language of the shop, or of the questions.")] = "en",
    documents: Annotated[
        bool, typer.Option("--documents", help="Search ltr's own manual instead, in ./demo-manual.")
    ] = False,
    port: Port = 3000,
    serve: Annotated[bool, typer.Option(help="Start the service at the end.")] = True,
    as_json: AsJson = False,
) -> None:
    """See it all work: generate a shop, simulate its visitors, train a model and serve it.

    It works in ./demo-shop, or in the folder that -C names.
    """
    from ltr.runtime.ports import require_free_port
    from ltr.serving import launch
    from ltr.workspace import Workspace

    if serve:
        require_free_port("127.0.0.1", port)
    default = ("demo-manual" if documents else "demo-shop") + ("" if language == "en" else f"-{language}")
    folder = Path(default) if context.obj == Path() else context.obj
    example = (_manual_demo if documents else _shop_demo)(folder, language, as_json)
    if serve:
        if not as_json:
            body = shlex.quote(json.dumps(example, ensure_ascii=False))
            say(f"Once the service has started, try: curl http://127.0.0.1:{port}/search --json {body}")
        launch.serve(Workspace.open(folder), "127.0.0.1", port, workers=1)


def _manual_demo(folder: Path, language: LanguageOption, as_json: bool) -> dict[str, Any]:
    """Returns a request to try."""
    from ltr.demo.manual import BUDGET, run_manual_demo

    result = run_manual_demo(folder, language)
    if as_json:
        print_json(result)
    else:
        for question, reply in result.replies.items():
            say(f"\n{question}\n", style="bold")
            _print_reply(reply.model_dump() | {"degraded": []}, whole_passages=True)
    return {"query": next(iter(result.replies)), "budget": BUDGET}


def _shop_demo(folder: Path, language: LanguageOption, as_json: bool) -> dict[str, Any]:
    """Returns a request to try."""
    from ltr.demo.run import run_demo

    result = run_demo(folder, language)
    if as_json:
        print_json(result)
    else:
        say("", result.verdict, style="bold")
        say(f"Next: See its plots with `{Path(sys.argv[0])} -C {shlex.quote(str(result.workspace))} ui`.")
        say("For your own data, run `ltr init CATALOG` in a new folder.")
        say("", f"On {result.queries} held-out queries of the generated shop:")
        print_table(["Ranker", "nDCG@10"], [(_STAGES.get(name, name), f"{v:.3f}") for name, v in result.ndcg.items()])
        before, after = result.identifiers_first
        say(f"Model numbers that find their product first: {before:.1%} before training, {after:.1%} after.")
    return {"query": result.example}


_STAGES = {
    "bm25": "bm25 (the shop's old search)",
    "blend": "blend (before training)",
    "lambdamart": "lambdamart (after)",
}
