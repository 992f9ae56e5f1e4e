import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import ltr
from ltr.errors import InputError
from ltr.index.build.update import update_index
from ltr.settings import ModelSettings

TITLES = ["oak dining table", "wool winter scarf", "steel frying pan", "leather hiking boots", "ceramic flower vase"]
COLUMNS = {"title": "title", "embedding": "vector"}


def test_the_encoders_own_vectors_are_searched_and_only_those_missing_are_embedded(make_workspace, titles):
    # The last was made from a description that the catalog does not have.
    vectors = SentenceTransformer(ModelSettings().encoder).encode(
        [*TITLES[:4], "ceramic vase, a birthday present for grandma"]
    )
    rows = [{"title": title, "embedding": (3 * vector).tolist()} for title, vector in zip(TITLES, vectors, strict=True)]
    workspace = make_workspace([*rows, {"title": "red bicycle", "embedding": None}], columns=COLUMNS, neural=True)
    index = ltr.load(workspace.root).cascade.retriever.index
    np.testing.assert_allclose(index.vectors_of(list("01234")), vectors, atol=2e-4)
    assert titles(workspace, "gift for grandmother", ranker="vector")[0] == TITLES[4]
    assert titles(workspace, "bike", ranker="vector")[0] == "red bicycle"

    ltr.load(workspace.root).edit(patch={"0": {"embedding": vectors[2].tolist()}})
    assert update_index(workspace).embedded == 0
    assert set(titles(workspace, "skillet", ranker="vector")[:2]) == {TITLES[0], TITLES[2]}


@pytest.mark.parametrize("size", [16, 384])
def test_another_models_vectors_are_never_searched_with_ours(make_workspace, titles, size):
    vectors = np.random.default_rng(0).normal(size=(5, size))
    rows = [{"title": title, "embedding": vector.tolist()} for title, vector in zip(TITLES, vectors, strict=True)]
    workspace = make_workspace(rows, columns=COLUMNS, neural=True)
    searcher = ltr.load(workspace.root)
    assert titles(workspace, "skillet", ranker="vector")[0] == TITLES[2]
    np.testing.assert_allclose(
        searcher.cascade.retriever.index.vectors_of(["1"])[0], vectors[1] / np.linalg.norm(vectors[1]), atol=1e-6
    )
    with pytest.raises(InputError, match=f"has 2 numbers in '0', not {size}"):
        searcher.edit(patch={"0": {"embedding": [0.5, 0.5]}})
