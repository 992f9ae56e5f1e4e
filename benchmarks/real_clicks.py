"""Real clicks on lists with no query, replayed through Metarank's routes: `python -m benchmarks.real_clicks`."""

import gzip
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import typer

from benchmarks.service import service
from benchmarks.workspaces import WORK, Data, fresh_copy, indexed
from ltr.features.events.ingest.ingest import ingest
from ltr.measures.metrics import ndcg
from ltr.runtime.progress import note, track
from ltr.training.train import train

LEARNT, HELD_BACK = "events-train.jsonl.gz", "events-test.jsonl.gz"


def main(data: Data, work: Path = WORK) -> None:
    data, work = data / "ranklens", work / "ranklens"
    ingest(workspace := fresh_copy(indexed(data, work, LEARNT), work / "trained"), [data / LEARNT])
    note(train(workspace).reason)
    with gzip.open(data / HELD_BACK) as file:
        events = sorted(map(json.loads, file), key=lambda event: int(event["timestamp"]))
    clicks: dict[str, dict[str, float]] = defaultdict(dict)
    for event in events:
        if event["event"] == "interaction":
            clicks[event["ranking"]][event["item"]] = 1

    scores = defaultdict(list)
    with service(workspace, workers=2) as server:
        for event in track(events, "Replaying"):
            if event["event"] == "ranking" and (grades := clicks.get(event["id"])):
                scores["The order shown"].append(ndcg([item["id"] for item in event["items"]], grades))
                for name, body in (("ltr, with no ids", event | {"user": None, "session": None}), ("ltr", event)):
                    items = server.client.post("/metarank/rank/default", json=body).raise_for_status().json()["items"]
                    scores[name].append(ndcg([each["item"] for each in items], grades))
            server.client.post("/metarank/feedback", json=event).raise_for_status()
    print(f"| {' | '.join(scores)} |\n{'|---' * len(scores)}|")
    print(f"| {' | '.join(f'{fmean(each):.3f}' for each in scores.values())} |")


if __name__ == "__main__":
    typer.run(main)
