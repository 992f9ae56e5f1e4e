"""Tuning a sentence-transformers model on a job's examples, and converting the result. Runs as its own process."""

import copy
import math
import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ltr.neural.conversion import exiting_with_one_line, export
from ltr.neural.network import NetworkKind, Side
from ltr.neural.original import load_original, relevance_logits
from ltr.neural.tuning_job import JOB, OUTCOME, VECTORS, Example, TuningJob, TuningOutcome
from ltr.settings import Part

SCALE = 30  # of cosines, before the softmax
PAIR_TEMPERATURE = 2  # a stock cross-encoder is too sure of itself, and would spend its first steps on that
BLEND_SHARE = 0.7
WARM_UP = 0.05  # of the steps
HARD_NEGATIVES = {"both": 1, "cross-encoder": 3}  # drawn for each query, beside one relevant document
LEAST_BATCHES = 10  # in an epoch; a small log gets smaller batches, or there would be hardly a step
SMALLEST_BATCH = 8
SORTED_BATCHES = 20  # whose queries are grouped by length, so that little goes on padding

Loss = Callable[[Any, Sequence[Example]], torch.Tensor]


@dataclass(frozen=True)
class Recipe:
    """Chosen on held-out training queries of a hardware shop and a film catalog."""

    epochs: int
    batch_size: int
    learning_rate: float
    dropout: bool = True

    def batch_size_for(self, examples: int) -> int:
        return min(self.batch_size, max(examples // LEAST_BATCHES, SMALLEST_BATCH))

    def steps_for(self, examples: int) -> int:
        return self.epochs * math.ceil(examples / self.batch_size_for(examples))


RECIPES: dict[Part, Recipe] = {
    "query": Recipe(epochs=3, batch_size=64, learning_rate=1e-4),
    "both": Recipe(epochs=3, batch_size=32, learning_rate=5e-5),
    "cross-encoder": Recipe(epochs=3, batch_size=16, learning_rate=6e-5, dropout=False),
}


class Losses:
    """Each is the cross-entropy of a softmax over documents, against the relevant ones."""

    def __init__(self, job: TuningJob, folder: Path) -> None:
        self._job = job
        self._random = random.Random(job.seed)
        self._vectors = torch.zeros(0)
        if job.part == "query":
            self._vectors = torch.from_numpy(np.load(folder / VECTORS)).float().to(job.device)

    def of(self, part: Part) -> Loss:
        return {"query": self._of_queries, "both": self._of_both_sides, "cross-encoder": self._of_pairs}[part]

    def _of_queries(self, model: Any, batch: Sequence[Example]) -> torch.Tensor:
        """Every document's vector is at hand, so all are negatives."""
        queries = self._embedded(model, [example.query for example in batch], "query")
        log_chances = torch.log_softmax(SCALE * queries @ self._vectors.T, dim=1)
        rows = [row for row, example in enumerate(batch) for _ in example.gains]
        columns = [document for example in batch for document in example.gains]
        shares = [gain / sum(example.gains.values()) for example in batch for gain in example.gains.values()]
        return -(log_chances[rows, columns] @ torch.tensor(shares, device=self._job.device)) / len(batch)

    def _of_both_sides(self, model: Any, batch: Sequence[Example]) -> torch.Tensor:
        """The other queries' documents are negatives too, unless they are relevant to this one."""
        drawn = [self._drawn(example) for example in batch]
        documents = [each[0] for each in drawn] + [negative for each in drawn for negative in each[1:]]
        queries = self._embedded(model, [example.query for example in batch], "query")
        scores = SCALE * queries @ self._embedded(model, [self._job.texts[each] for each in documents], "document").T
        also_relevant = [
            [document in example.gains and column != row for column, document in enumerate(documents)]
            for row, example in enumerate(batch)
        ]
        scores = scores.masked_fill(torch.tensor(also_relevant, device=self._job.device), -math.inf)
        return -torch.log_softmax(scores, dim=1).diagonal().mean()

    def _of_pairs(self, model: Any, batch: Sequence[Example]) -> torch.Tensor:
        """Beside the blend, as it serves, so that it learns what the blend lacks."""
        drawn = [self._drawn(example) for example in batch]
        pairs = []
        blended = []
        for example, documents in zip(batch, drawn, strict=True):
            pairs += [(example.query, self._job.texts[each]) for each in documents]
            blended += [example.blend[each] for each in documents]
        scores = self._run(model, model.preprocess(pairs, prompt=self._job.stock.document.prompt))["scores"]
        logits = relevance_logits(model, scores.float()) / PAIR_TEMPERATURE
        mixed = logits + BLEND_SHARE * torch.tensor(blended, device=self._job.device)
        return -torch.stack([torch.log_softmax(each, dim=0)[0] for each in mixed.split(list(map(len, drawn)))]).mean()

    def _drawn(self, example: Example) -> list[int]:
        """A relevant document, then hard negatives."""
        relevant = self._random.choices(list(example.gains), list(example.gains.values()))
        count = min(HARD_NEGATIVES[self._job.part], len(example.negatives))
        return relevant + self._random.sample(example.negatives, count)

    def _embedded(self, model: Any, texts: list[str], side: Side) -> torch.Tensor:
        prompt = self._job.query_prefix if side == "query" else self._job.document_prefix
        output = self._run(model, model.preprocess(texts, prompt=prompt, task=side), task=side)
        return torch.nn.functional.normalize(output["sentence_embedding"][:, : model.truncate_dim].float(), dim=1)

    def _run(self, model: Any, features: dict[str, Any], **options: str) -> Any:
        device = torch.device(self._job.device)
        on_device = {name: each.to(device) if torch.is_tensor(each) else each for name, each in features.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            return model(on_device, **options)


def tune(model: Any, examples: list[Example], loss_of: Loss, recipe: Recipe, seconds: float, seed: int) -> list[float]:
    """Returns each step's loss. The rate falls to nothing by the last step or the last second, whichever is first."""
    torch.manual_seed(seed)
    batches = list(_batches(examples, recipe, random.Random(seed)))
    optimiser = torch.optim.AdamW(model.parameters(), recipe.learning_rate, fused=True)
    losses: list[float] = []
    started = time.monotonic()
    model.train(recipe.dropout)
    for step, batch in enumerate(batches):
        progress = max((step + 0.5) / len(batches), (time.monotonic() - started) / seconds)
        if progress >= 1 and losses:
            break
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * max(min(progress / WARM_UP, 1 - progress), 0)
        loss = loss_of(model, batch)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        losses.append(loss.item())
    model.eval()
    return losses


def _batches(examples: list[Example], recipe: Recipe, draw: random.Random) -> Iterator[list[Example]]:
    size = recipe.batch_size_for(len(examples))
    for _ in range(recipe.epochs):
        shuffled = draw.sample(examples, len(examples))
        for first in range(0, len(shuffled), size * SORTED_BATCHES):
            by_length = sorted(shuffled[first : first + size * SORTED_BATCHES], key=lambda each: len(each.query))
            batches = [by_length[start : start + size] for start in range(0, len(by_length), size)]
            yield from draw.sample(batches, len(batches))


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware, where it halves the time. Emulated, it is slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _main(folder: Path) -> None:
    job = TuningJob.model_validate_json((folder / JOB).read_bytes())
    torch.set_num_threads(job.threads)
    kind: NetworkKind = "cross-encoder" if job.part == "cross-encoder" else "encoder"
    recipe = RECIPES[job.part]
    loss_of = Losses(job, folder).of(job.part)
    total = sum(map(len, job.examples.values()))
    models = {name: load_original(job.stock.name, kind, job.stock.revision, job.device) for name in job.examples}
    curves = [
        tune(models[name], examples, loss_of, recipe, job.seconds * len(examples) / total, job.seed)
        for name, examples in job.examples.items()
    ]
    if job.averaged_as:
        models[job.averaged_as] = _averaged(list(models.values()))
    for name, model in models.items():
        (folder / name).mkdir()
        if fault := export(model.cpu(), kind, folder / name, job.stock.name, job.stock.revision).fault:
            raise ValueError(f"a tuned model is kept as ONNX, and this one cannot be converted ({fault})")
    tenth = len(curves[0]) // 10 + 1
    outcome = TuningOutcome(
        planned_steps=sum(recipe.steps_for(len(each)) for each in job.examples.values()),
        steps=sum(map(len, curves)),
        first_loss=fmean(curves[0][:tenth]),
        last_loss=fmean(curves[0][-tenth:]),
    )
    (folder / OUTCOME).write_text(outcome.model_dump_json(), encoding="utf-8")


def _averaged(models: list[Any]) -> Any:
    """A model soup (Wortsman et al., 2022). That of two halves ranked better than one model tuned on both."""
    states = [model.state_dict() for model in models]
    weights = {name: sum(state[name] for state in states) / len(states) for name in states[0]}
    mean = copy.deepcopy(models[0])
    mean.load_state_dict(weights)
    return mean


if __name__ == "__main__":
    with exiting_with_one_line():
        _main(Path(sys.argv[1]))
