"""A segment's vectors in faiss, at half precision. A document is as near as its nearest passage."""

import math
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from ltr.arrays import Flags, Floats, Ints, spans
from ltr.index.manifest import Approximation
from ltr.index.segments.arrays import load_array
from ltr.neural.encoder import CORES
from ltr.progress import note

EXACT_UP_TO = 20_000  # passages, which take about a millisecond and a half to read through
WANTED_RECALL, CHECKED_DEPTH = 0.985, 100
_TRAINING_POINTS, _ROUNDS = 32, 8  # for each cluster; more of either gained no recall
_BATCH = 50_000


def write_faiss(path: Path, vectors: Floats, queries: Floats | None = None) -> Approximation | None:
    """Given `queries`, the vectors are clustered, and as many clusters are probed as those need for their recall."""
    size, half, metric = vectors.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
    with threadpool_limits(CORES):
        index = faiss.IndexScalarQuantizer(size, half, metric)
        if queries is not None:
            note("Clustering the vectors")
            clusters = max(round(1.5 * math.sqrt(len(vectors))), 1)
            index = faiss.IndexIVFScalarQuantizer(faiss.IndexFlatIP(size), size, clusters, half, metric, False)
            index.cp.niter, index.cp.min_points_per_centroid = _ROUNDS, 1
            drawn = np.random.default_rng(0).permutation(len(vectors))[: _TRAINING_POINTS * clusters]
            index.train(vectors[np.sort(drawn)].astype(np.float32))
            index.make_direct_map()
        for start in range(0, len(vectors), _BATCH):
            index.add(vectors[start : start + _BATCH].astype(np.float32))
        approximation = None if queries is None else _fewest_probes(index, queries)
    with path.open("wb") as file:  # through Python, so that a full disk is an OSError like any other
        faults: list[OSError] = []

        def write(data: bytes) -> int:
            try:
                return file.write(data)
            except OSError as error:
                faults.append(error)
                return len(data)

        faiss.write_index(index, faiss.PyCallbackIOWriter(write))
        if faults:
            raise faults[0]
    return approximation


def _fewest_probes(index: Any, queries: Floats) -> Approximation:
    def nearest(probes: int) -> Floats:
        return np.asarray(index.search(queries, CHECKED_DEPTH, params=faiss.SearchParametersIVF(nprobe=probes))[0])

    least, probes = nearest(index.nlist)[:, -1:], 4
    while (recall := float((nearest(probes) >= least).mean())) < WANTED_RECALL and probes < index.nlist:
        probes = min(math.ceil(probes * 1.25), index.nlist)
    return Approximation(probes=probes, recall=recall)


class Vectors:
    def __init__(self, folder: Path, approximation: Approximation | None) -> None:
        self._passages, self._titles = (
            faiss.read_index(str(folder / f"{name}.faiss"), faiss.IO_FLAG_MMAP_IFC) for name in ("passages", "titles")
        )
        self._offsets, self._probes = load_array(folder, "passage_offsets"), approximation and approximation.probes
        self._title_of = load_array(folder, "title_of")  # -1 where the first passage stands for it
        self._digests = load_array(folder, "passages_digests"), load_array(folder, "titles_digests")
        self.size: int = self._passages.d

    def search(self, query: Floats, depth: int, allowed: Flags | None) -> tuple[Ints, Floats]:
        """The nearest rows, and their cosines."""
        documents, passages = len(self._offsets) - 1, self._passages.ntotal
        options: dict[str, Any] = {}
        if allowed is not None:
            allowed = allowed if passages == documents else np.repeat(allowed, np.diff(self._offsets))
            options["sel"] = faiss.IDSelectorBitmap(bits := np.packbits(allowed, bitorder="little"))  # noqa: F841
        if not depth or not (within := passages if allowed is None else int(np.count_nonzero(allowed))):
            return np.zeros(0, np.int64), np.zeros(0, np.float32)
        # Under a filter as many more clusters are probed as it takes to meet as many vectors.
        wanted, widening = math.ceil(1.1 * depth * passages / documents), passages / within
        while True:  # several of the nearest passages may be one document's
            probes = self._probes and math.ceil(self._probes * widening * max(depth / CHECKED_DEPTH, 1))
            params = (
                faiss.SearchParametersIVF(nprobe=probes, **options) if probes else faiss.SearchParameters(**options)
            )
            (cosines,), (nearest,) = self._passages.search(query[None], min(wanted, within), params=params)
            owners = np.searchsorted(self._offsets, nearest[nearest >= 0], "right") - 1
            firsts = np.sort(np.unique(owners, return_index=True)[1])[:depth]
            if len(firsts) == depth or len(owners) == within or wanted > 4 * passages:
                return owners[firsts], cosines[firsts]
            wanted, widening = wanted * 4, widening * 4

    def compare(self, rows: Ints, query: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's best cosine, its first passage and its title."""
        first = self.first_passages(rows)
        best, starts, title_of = np.vecdot(first, query), self._offsets[rows], self._title_of[rows]
        if len(long := np.flatnonzero(self._offsets[rows + 1] - starts > 1)):
            places, owners = spans(self._offsets, rows[long])
            np.maximum.at(best, long[owners], np.vecdot(self._passages.reconstruct_batch(places), query))
        if (own := title_of >= 0).all():
            return best, first, self._titles.reconstruct_batch(title_of)
        titles = first.copy()
        titles[own] = self._titles.reconstruct_batch(title_of[own])
        return best, first, titles

    def first_passages(self, rows: Ints) -> Floats:
        vectors: Floats = self._passages.reconstruct_batch(self._offsets[rows])
        return vectors

    def stores(self) -> list[tuple[Ints, Any]]:
        """The digests of the texts that were embedded, each beside the faiss index of their vectors."""
        return list(zip(self._digests, (self._passages, self._titles), strict=True))
