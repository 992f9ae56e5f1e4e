"""Each kind of model gives what sentence-transformers gives, and runs on ONNX."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import ltr
from ltr.errors import LtrError
from ltr.neural.cache import load_prepared, prepare
from ltr.neural.document_encoders import SparseEncoder, TokenEncoder, compressed, max_sim, sparse_products
from ltr.neural.encoder import Encoder
from ltr.neural.identity import EncoderIdentity
from ltr.neural.network import MANIFEST, NetworkManifest
from ltr.neural.pinning import identify
from tests.ltr.neural.tiny_models import DOCUMENTS, QUERIES


def loaded(tiny_models, name, kind):
    model = load_prepared(tiny_models / "prepared" / name, kind)
    manifest = model.manifest
    assert (manifest.fault, manifest.precision != "original") == (None, True)
    prompts = {"query_prefix": manifest.query.prompt, "document_prefix": manifest.document.prompt}
    expected = json.loads((tiny_models / f"{name}.json").read_text())
    return model, EncoderIdentity(name=name, weights=manifest.weights, **prompts), expected


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("name", ["prompts", "prompts-not-pooled", "half-precision", "truncated", "static"])
def test_an_encoder_gives_the_librarys_vectors(tiny_models, name):
    model, identity, expected = loaded(tiny_models, name, "encoder")
    encoder = Encoder(model, identity)
    queries = np.array([encoder.encode_query(query).values for query in QUERIES])
    assert np.vecdot(queries, unit(np.array(expected["queries"]))).min() > 0.995
    assert np.vecdot(encoder.encode_passages(DOCUMENTS), unit(np.array(expected["documents"]))).min() > 0.995
    assert encoder.size == len(expected["queries"][0])


@pytest.mark.parametrize(("name", "relevant"), [("two-labels", 1), ("relevant-label-first", 0)])
def test_two_labels_rank_by_the_chance_of_the_relevant_one(tiny_models, name, relevant):
    model, _, expected = loaded(tiny_models, name, "cross-encoder")
    logits = np.array([model.network.run((query, document))[0] for query in QUERIES for document in DOCUMENTS])
    chances = np.array(expected["chances"])[:, relevant]
    assert np.ptp(chances) > 0.1
    assert expit(logits) == pytest.approx(chances, abs=0.03)


def test_three_labels_are_refused(tiny_models, tmp_path, monkeypatch):
    monkeypatch.setenv("LTR_CACHE", str(tmp_path))
    with pytest.raises(LtrError, match="3 labels"):
        prepare("three-labels", "cross-encoder", tiny_models)


@pytest.mark.parametrize(
    ("name", "kind", "scoring"),
    [
        ("colbert", TokenEncoder, max_sim),
        ("splade", SparseEncoder, sparse_products),
        ("inference-free-splade", SparseEncoder, sparse_products),
    ],
)
def test_stored_records_give_the_librarys_scores(tiny_models, name, kind, scoring):
    model, identity, expected = loaded(tiny_models, name, kind.kind)
    encoder = kind(model, identity)
    records = encoder.encode_documents(DOCUMENTS)
    sizes = np.array(list(map(len, records)))
    scores = np.array([scoring(encoder.encode_query(query), np.concatenate(records), sizes) for query in QUERIES])
    assert scores.any()
    assert scores == pytest.approx(np.array(expected["scores"]), abs=0.05 * scores.max())


@given(st.integers(0, 1000), st.sampled_from([47, 64, 128]), st.lists(st.integers(0, 9), min_size=1, max_size=6))
def test_max_sim_on_compressed_vectors_is_near_the_formula(seed, width, sizes):
    random = np.random.default_rng(seed)
    query = unit(random.normal(size=(4, width)))
    documents = [unit(random.normal(size=(size, width))) for size in sizes]
    exact = [sum(max(word @ token for token in each) for word in query) if len(each) else 0 for each in documents]
    assert max_sim(query, compressed(np.concatenate(documents)), np.array(sizes)) == pytest.approx(exact, abs=0.15)


def test_a_stored_prompt_is_used_unless_the_settings_replace_it(tiny_models):
    assert identify("prompts", "encoder", tiny_models).query_prefix.startswith("Represent this")
    replaced = identify("prompts", "encoder", tiny_models, prefixes=("query: ", ""))
    assert (replaced.query_prefix, replaced.document_prefix) == ("query: ", "A passage of text: ")


def test_a_failed_check_is_told_at_every_load(tiny_models, tmp_path, run, make_workspace, monkeypatch):
    """ONNX is given the tokenizer alone, and this model's settings add a limit that it cannot know of."""
    model = shutil.copytree(tiny_models / "prompts", tmp_path / "odd")
    settings = json.loads((model / "sentence_bert_config.json").read_text())
    settings["processing_kwargs"] = {"text": {"max_length": 4}}
    (model / "sentence_bert_config.json").write_text(json.dumps(settings))
    workspace = make_workspace(["red kettle", "blue sofa"])
    ltr.Pipeline(workspace.root).configure(models={"encoder": str(model)})
    done = run(workspace.root, "index", LTR_CACHE=str(tmp_path / "cache"))
    assert done.returncode == 0, done.stderr
    assert "runs on torch" in done.stderr and "agrees with it only to" in " ".join(done.stderr.split())


@pytest.mark.endurance
def test_a_new_host_keeps_the_revision_that_the_index_was_built_with(tiny_models, tmp_path, run, make_workspace):
    """The hub is its clients' own cache, read offline."""
    repository = tmp_path / "hub" / "models--shop--encoder"
    first, second = "a" * 40, "b" * 40
    shutil.copytree(tiny_models / "prompts", repository / "snapshots" / first)
    shutil.copytree(tiny_models / "static", repository / "snapshots" / second)
    (repository / "refs").mkdir()
    workspace = make_workspace(["red kettle", "blue sofa"])
    pipeline = ltr.Pipeline(workspace.root)

    def on_host(host, *command):
        hub = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1", "LTR_CACHE": str(tmp_path / host)}
        done = run(workspace.root, *command, "--json", **hub)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def revisions(host):
        return {NetworkManifest.read(path.parent).revision for path in (tmp_path / host).glob(f"models/*/{MANIFEST}")}

    (repository / "refs" / "main").write_text(first)
    pipeline.configure(models={"encoder": "shop/encoder"})
    assert on_host("old", "index")["embedded"] == 2
    (repository / "refs" / "main").write_text(second)
    reply = on_host("new", "search", "kettle", "--ranker", "vector")
    assert (len(reply["hits"]), reply["degraded"]) == (2, [])
    assert (on_host("new", "index")["embedded"], revisions("new")) == (0, {first})
    pipeline.configure(models={"encoder": f"shop/encoder@{second}"})
    assert (on_host("new", "index")["embedded"], revisions("new")) == (2, {first, second})
