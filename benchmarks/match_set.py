"""How well `total`, facets and sorting choose their documents: `python -m benchmarks.match_set`.

The Chinese captions have every pair judged. The rules were chosen on their first 150 queries, which are left out here.
"""

from pathlib import Path
from statistics import fmean

import polars as pl
import typer

from benchmarks.workspaces import WORK, Data, indexed, judgments
from ltr.features.model.assembly import assemble

STUDIED_QUERIES = 150


def main(data: Data, work: Path = WORK) -> None:
    cascade = assemble(indexed(data / "captions-zh", work / "captions-zh"))
    index = cascade.retriever.index
    relevant = judgments(data / "captions-zh", "test").filter(pl.col("grade") > 0)
    precisions, recalls = [], []
    for query, ids in relevant.group_by("query", maintain_order=True).agg("doc_id").rows()[STUDIED_QUERIES:]:
        candidates = cascade.retriever.gather(query)
        matches = set(index.select(cascade.matcher.matches(candidates), candidates.scope, [], len(index)))
        right = len(matches & set(ids))
        recalls.append(right / len(ids))
        if matches:
            precisions.append(right / len(matches))
    print(f"Over {len(recalls)} queries: precision {fmean(precisions):.2f}, recall {fmean(recalls):.2f}.")


if __name__ == "__main__":
    typer.run(main)
