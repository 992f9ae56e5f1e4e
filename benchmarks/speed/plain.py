"""The plain stack: rank-bm25, sentence-transformers, a flat faiss index and LightGBM, called as their READMEs show."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import faiss
import lightgbm
import numpy as np
import polars as pl
from rank_bm25 import BM25Okapi
from sentence_transformers import SentenceTransformer

from ltr.catalog.documents import ID
from ltr.features.model.assembly import assemble
from ltr.features.model.model import Model
from ltr.index.document_text import titles_and_bodies
from ltr.runtime.arrays import Floats
from ltr.settings import ModelSettings
from ltr.training.data.judged import JudgedQuery
from ltr.workspace import Workspace

BM25_DEPTH = 100  # these three as ltr's defaults
VECTOR_DEPTH = 50
RRF_K = 60
QUALITY = ["rating", "votes", "popularity"]
TRAINING_QUERIES = 300


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


@dataclass
class Plain:
    documents: pl.DataFrame
    bm25: BM25Okapi
    vectors: faiss.IndexFlatIP
    encoder: SentenceTransformer
    trees: lightgbm.Booster | None

    @classmethod
    def load(cls, folder: Path, trees: Path | None) -> Self:
        documents = pl.read_parquet(folder / "documents.parquet")
        vectors = faiss.read_index(str(folder / "vectors.faiss"))
        bm25 = BM25Okapi(list(map(_words, documents["text"])))
        encoder = SentenceTransformer(ModelSettings().encoder, device="cpu")
        return cls(documents, bm25, vectors, encoder, lightgbm.Booster(model_file=trees) if trees else None)

    def __post_init__(self) -> None:
        self._quality = self.documents[QUALITY].to_numpy()
        self._hits = self.documents.select(id=ID, title="title").to_dicts()

    def features(self, query: str) -> tuple[list[int], Floats]:
        """BM25, cosine, RRF and three numbers."""
        scores = self.bm25.get_scores(_words(query))
        best = np.argpartition(-scores, BM25_DEPTH)[:BM25_DEPTH]
        vector = self.encoder.encode([query], normalize_embeddings=True)
        rrf: dict[int, float] = {}
        for leg in (best[np.argsort(-scores[best])], self.vectors.search(vector, VECTOR_DEPTH)[1][0]):
            for rank, row in enumerate(leg.tolist(), start=1):
                rrf[row] = rrf.get(row, 0) + 1 / (RRF_K + rank)
        rows = list(rrf)
        cosines = self.vectors.reconstruct_batch(rows) @ vector[0]
        return rows, np.column_stack([scores[rows], cosines, list(rrf.values()), self._quality[rows]])

    def search(self, query: str) -> list[dict[str, str]]:
        rows, features = self.features(query)
        scores = self.trees.predict(features, num_threads=1) if self.trees else features[:, 2]
        return [self._hits[rows[i]] for i in np.argsort(-scores)[:10]]


def export(workspace: Workspace, folder: Path) -> Path:
    """The same documents and vectors as ltr's index has."""
    index = assemble(workspace).retriever.index
    documents = index.sample(len(index), seed=0)
    cells = [
        documents[name].list.join(" ") if documents[name].dtype == pl.List else documents[name]
        for name in index.signature.named("title", "text", "keyword")
    ]
    folder.mkdir(exist_ok=True)
    text = pl.concat_str(cells, separator=" ", ignore_nulls=True)
    documents.select(ID, "title", *QUALITY, text=text).write_parquet(folder / "documents.parquet")
    vectors = index.vectors_of(documents[ID].to_list())
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    faiss.write_index(flat, str(folder / "vectors.faiss"))
    return folder


def train_trees(folder: Path, queries: list[JudgedQuery], ours: Model) -> Path:
    """As many trees as ltr's model has, with as many leaves."""
    plain = Plain.load(folder, None)
    blocks, labels = [], []
    for query in queries[:TRAINING_QUERIES]:
        rows, features = plain.features(query.text)
        blocks.append(features)
        labels += [query.grades.get(doc_id, 0) for doc_id in plain.documents[ID][rows]]
    size = ours.parts["searches"].general.booster
    parameters = {"objective": "lambdarank", "num_leaves": size.params["num_leaves"], "verbose": -1}
    data = lightgbm.Dataset(np.concatenate(blocks), labels, group=list(map(len, blocks)))
    lightgbm.train(parameters, data, size.num_trees()).save_model(folder / "trees.txt")
    return folder / "trees.txt"


def texts_to_embed(workspace: Workspace, count: int) -> list[str]:
    index = assemble(workspace).retriever.index
    return [f"{title}. {body}" for title, body in titles_and_bodies(index.sample(count, seed=0), index.signature)]
