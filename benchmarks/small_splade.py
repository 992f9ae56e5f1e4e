"""Train a small SPLADE on judged queries, as the subject of `benchmarks.neural`: CATALOG JUDGMENTS FOLDER.

It runs as its own process, which keeps torch apart from LightGBM and faiss.
"""

import random
import sys
from collections.abc import Sequence
from typing import Any

import polars as pl
import torch
from sentence_transformers import SparseEncoder

from ltr.neural.tuning import Recipe, tune
from ltr.neural.tuning_job import Example

MASKED_LANGUAGE_MODEL = "distilbert/distilbert-base-uncased"
RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=5e-5)
LOWERED_LOGITS = 8  # so that it is sparse from the start, which would otherwise take thousands of steps
FLOPS_WEIGHT = 3e-3  # Paria et al., 2020


def main(catalog: str, judgments: str, folder: str) -> None:
    torch.set_num_threads(1)
    documents = pl.read_csv(catalog, infer_schema=False)
    number_of = {doc_id: number for number, doc_id in enumerate(documents[:, 0])}
    titles = documents[:, 1].to_list()
    relevant = pl.read_csv(judgments, schema_overrides={"doc_id": pl.String, "grade": pl.Float64}).filter(
        pl.col("grade") >= 1
    )
    examples = [
        Example(query=query, gains=dict(zip(map(number_of.get, ids), grades, strict=True)), negatives=[])
        for query, ids, grades in relevant.group_by("query", maintain_order=True).agg("doc_id", "grade").rows()
    ]
    model: Any = SparseEncoder(MASKED_LANGUAGE_MODEL, device="cpu")
    with torch.no_grad():
        model[0].model.get_output_embeddings().bias -= LOWERED_LOGITS
    draw = random.Random(0)

    def weights_of(texts: list[str]) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16):
            features = model[0](model.preprocess(texts))
        # As SPLADE's pooling, but with the logarithm after the maximum, which is the same and far quicker.
        logits = features["token_embeddings"] * features["attention_mask"][..., None]
        return logits.max(dim=1).values.float().relu().log1p()

    def loss_of(_: Any, batch: Sequence[Example]) -> torch.Tensor:
        queries = weights_of([example.query for example in batch])
        chosen = weights_of([titles[draw.choice(list(example.gains))] for example in batch])
        flops = sum(side.mean(dim=0).square().sum() for side in (queries, chosen))
        return -torch.log_softmax(queries @ chosen.T, dim=1).diagonal().mean() + FLOPS_WEIGHT * flops

    losses = tune(model, examples, loss_of, RECIPE, seconds=3600, seed=0)
    print(f"The loss went from {sum(losses[:10]) / 10:.2f} to {sum(losses[-10:]) / 10:.2f}.", file=sys.stderr)
    model.save(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
