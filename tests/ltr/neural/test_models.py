import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ltr.errors import LtrError
from ltr.neural.cache import load_model, prepare
from ltr.neural.cross_encoder import CrossEncoder, UnavailableError
from ltr.neural.encoder import Encoder
from ltr.neural.pinning import identify
from ltr.settings import ModelSettings

pytestmark = pytest.mark.slow

MODELS = ModelSettings()
TEXTS = ["a cheap steel kettle", "noise cancelling headphones for long flights " * 10, "Ünïcode and 中文"]


@pytest.fixture(scope="module")
def encoder():
    return Encoder.of(identify(MODELS.encoder, "encoder", Path()), Path())


@pytest.fixture(scope="module")
def reranking_model():
    return load_model(MODELS.cross_encoder, "cross-encoder", Path())


def test_quantised_models_agree_with_sentence_transformers(encoder, reranking_model, tmp_path):
    pairs = [(query, text) for query in ("kettle", "headphones") for text in TEXTS]
    original = f"""
import numpy
from sentence_transformers import CrossEncoder, SentenceTransformer
vectors = SentenceTransformer({MODELS.encoder!r}).encode({TEXTS!r})
numpy.savez("out", vectors, CrossEncoder({MODELS.cross_encoder!r}).predict({pairs!r}))
"""
    subprocess.run([sys.executable, "-c", original], cwd=tmp_path, check=True)
    vectors, scores = np.load(tmp_path / "out.npz").values()
    assert reranking_model.manifest.precision in ("int8", "int7")
    assert (encoder.encode_passages(TEXTS) * vectors).sum(axis=1).min() > 0.97
    assert [reranking_model.network.run(pair)[0] for pair in pairs] == pytest.approx(scores, abs=0.7)


def test_a_vector_does_not_depend_on_its_batch(encoder):
    assert np.array_equal(encoder.encode_passages(TEXTS)[0], encoder.encode_query(TEXTS[0]).values)


def test_passages_hold_every_word_and_each_has_the_title(encoder):
    words = [f"w{number}" for number in range(700)]
    passages = encoder.windows("Manual", " ".join(words))
    assert all(passage.startswith("Manual. ") for passage in passages)
    assert set(words) <= {word for passage in passages for word in passage.split()}


def test_the_cross_encoder_gives_up_when_out_of_time(reranking_model):
    with pytest.raises(UnavailableError, match="ran out of its 1 ms"):
        CrossEncoder(reranking_model, budget_ms=1).score("kettle", [[TEXTS[1]]] * 30)


def test_a_larger_budget_reads_more(reranking_model):
    small, large = (CrossEncoder(reranking_model, budget) for budget in (5, 30_000))
    assert small.text_tokens < large.text_tokens
    assert len(large.score("kettle", [[TEXTS[0]]] * 30)) == 30


def test_a_folder_that_is_no_model_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("LTR_CACHE", str(tmp_path / "cache"))
    (tmp_path / "empty").mkdir()
    with pytest.raises(LtrError, match=r"Could not load the encoder .*empty"):
        prepare("empty", "encoder", tmp_path)
