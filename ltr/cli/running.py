"""Commands that search, or start a server."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ltr.cli.catalog import LanguageOption
from ltr.cli.output import AsJson, pipeline_of, print_json, print_table, say, say_notes
from ltr.errors import InputError
from ltr.runtime.progress import note

Port = Annotated[int, typer.Option(min=1, max=65535)]
_REASONS_SHOWN = 4


def search(
    context: typer.Context,
    query: Annotated[str | None, typer.Argument()] = None,
    queries: Annotated[Path | None, typer.Option(metavar="FILE", help="Search for each, and print a TREC run.")] = None,
    limit: Annotated[int | None, typer.Option(help="10, or for a run 100.")] = None,
    ranker: Annotated[str, typer.Option(help="auto, lambdamart, cross-encoder, blend, rrf, bm25 or vector.")] = "auto",
    budget: Annotated[int | None, typer.Option(help="Print the best passages, within so many characters.")] = None,
    min_confidence: Annotated[float, typer.Option(help="With less, there is no answer. Try 0.5.")] = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Show why each hit ranks where it does.")] = False,
    as_json: AsJson = False,
) -> None:
    """One search, as the service would answer it. It leaves no event."""
    import ltr

    if (query is None) == (queries is None):
        raise InputError("Give a query, or a file of them with --queries.")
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
        say(f"Searched for: {reply['corrected_query']}")
    if reply["excluded"]:
        say(f"Left out: {', '.join(reply['excluded'])}")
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
        "" if reply["confidence"] is None else f" Confidence that there is an answer: {reply['confidence']:.2f}."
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
            lines.append("  " + ", ".join(f"{name} {why['contributions'][name]:+.2f}" for name in parts))
    return "\n".join(lines)


def _is_for_a_page(value: object) -> bool:
    """A link, an image or variants."""
    return str(value).startswith(("http://", "https://", "/", "[{"))


def serve(
    context: typer.Context,
    host: str = "127.0.0.1",
    port: Port = 3000,
    workers: Annotated[int, typer.Option(min=1, max=256)] = 1,
    follow: Annotated[str | None, typer.Option(metavar="NAME", help="Be a replica of this model in MLflow.")] = None,
) -> None:
    """Run the BentoML service. It takes up new indexes, models and settings by itself."""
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
        list[str] | None, typer.Option("--with", metavar="PACKAGE", help="Also install this, as boto3 for S3.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build a Bento for a container: ltr's code, the converted models, and pinned requirements for serving."""
    built = pipeline_of(context).bento(packages or [])
    if as_json:
        return print_json(built)
    say(f"Built {built.tag} in {built.path}, with {len(built.requirements)} pinned requirements.")
    say(f"Its models: {', '.join(built.models) or 'none'}.")
    say_notes(built.notes)
    say(f"To make an image: BENTOML_DO_NOT_TRACK=true bentoml containerize {built.tag}")


def key(
    context: typer.Context,
    visible: Annotated[
        str, typer.Option("--filter", metavar="JSON", help='All that it may see, as {"tenant": "acme"}.')
    ] = "{}",
    user: Annotated[str | None, typer.Option(metavar="ID", help="Whose past its searches read and add to.")] = None,
    expires: Annotated[str, typer.Option(metavar="TIME", help="As 30m, 12h or 7d, or a date and time.")] = "1d",
    as_json: AsJson = False,
) -> None:
    """Sign a key for one visitor or tenant, with the admin key."""
    try:
        filters = json.loads(visible)
    except ValueError:
        filters = None
    if not isinstance(filters, dict):
        raise InputError('--filter takes a JSON object, such as \'{"tenant": "acme"}\'.')
    signed = pipeline_of(context).key(filters, user=user, expires=expires)
    if as_json:
        return print_json(signed)
    print(signed.key)


def ui(context: typer.Context, port: Port = 5000) -> None:
    """Open the MLflow UI on this workspace's runs."""
    workspace = pipeline_of(context).workspace
    from ltr.training.tracking.mlflow_ui import open_ui

    open_ui(workspace, port)


def demo(
    context: typer.Context,
    language: Annotated[LanguageOption, typer.Option(help="Of the shop, or of the questions.")] = "en",
    documents: Annotated[bool, typer.Option("--documents", help="Answer from ltr's manual, in ./demo-manual.")] = False,
    port: Port = 3000,
    serve: Annotated[bool, typer.Option(help="End in a running service.")] = True,
    as_json: AsJson = False,
) -> None:
    """The whole loop on a generated shop with simulated visitors, in ./demo-shop or the folder that -C names."""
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
            say(f"A search:          curl http://127.0.0.1:{port}/search --json {body}")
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
        say(f"\nOn {result.queries} held-out queries of the generated shop:", style="bold")
        print_table(["Ranker", "nDCG@10"], [(_STAGES.get(name, name), f"{v:.3f}") for name, v in result.ndcg.items()])
        before, after = result.identifiers_first
        say(f"Model numbers that find their product first: {before:.1%} before training, {after:.1%} after.")
        say(result.verdict)
        say(f"\nPlots and report:  {Path(sys.argv[0])} -C {result.workspace} ui")
    return {"query": result.example}


_STAGES = {
    "bm25": "bm25 (the shop's old search)",
    "blend": "blend (before training)",
    "lambdamart": "lambdamart (after)",
}
