"""Tiny models of every kind, with random weights, and what sentence-transformers makes of some texts with each.

Run as a script, which keeps torch out of the tests' own process: FOLDER.
"""

import json
import sys
from pathlib import Path

QUERIES = ["red kettle", "how do I descale a steel kettle?", "中文"]
DOCUMENTS = ["A red kettle, in steel.", "noise cancelling headphones for long flights " * 12, "Ünïcode and 中文"]


def build(folder):
    import torch
    from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer, SparseEncoder
    from sentence_transformers.base.modules import Router, Transformer
    from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding
    from sentence_transformers.sparse_encoder.modules import SparseStaticEmbedding
    from transformers import AutoTokenizer, BertConfig, BertForMaskedLM, BertForSequenceClassification, BertModel

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}

    def bert(name, kind=BertModel, **options):
        model = kind(BertConfig(**size, initializer_range=0.2, **options))
        if kind is BertForMaskedLM:
            model.cls.predictions.bias.data -= 3.35  # so that few terms are active
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
        return str(folder / name)

    def encoder(*, include_prompt=True, **options):
        return SentenceTransformer(modules=[Transformer(plain), Pooling(32, include_prompt=include_prompt)], **options)

    plain = bert("bert")
    prompts = {"query": "Represent this question for searching: ", "document": "A passage of text: "}
    splade = SparseEncoder(bert("mlm", BertForMaskedLM))
    query_side = [SparseStaticEmbedding(tokenizer, torch.rand(len(tokenizer)))]
    colbert = MultiVectorEncoder(plain, prompts={"query": "query ", "document": "text "})
    colbert[0].query_expansion = {"strategy": "fixed", "length": 12}
    colbert[0].document_length = 40
    colbert[2].skiplist_words = [",", "."]
    labels = {0: "relevant", 1: "other"}
    return {
        "prompts": encoder(prompts=prompts),
        "prompts-not-pooled": encoder(prompts=prompts, include_prompt=False),
        "half-precision": encoder().half(),
        "truncated": encoder(truncate_dim=16),
        "static": SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=24)]),
        "two-labels": CrossEncoder(bert("two", BertForSequenceClassification, num_labels=2)),
        "relevant-label-first": CrossEncoder(bert("first", BertForSequenceClassification, id2label=labels)),
        "three-labels": CrossEncoder(bert("three", BertForSequenceClassification, num_labels=3)),
        "colbert": colbert,
        "splade": splade,
        "inference-free-splade": SparseEncoder(modules=[Router.for_query_document(query_side, list(splade))]),
    }


def outputs(model):
    from sentence_transformers import CrossEncoder, SentenceTransformer

    if isinstance(model, CrossEncoder):
        pairs = [(query, document) for query in QUERIES for document in DOCUMENTS]
        return {"chances": model.predict(pairs, apply_softmax=True).tolist()}
    queries, documents = model.encode_query(QUERIES), model.encode_document(DOCUMENTS)
    if isinstance(model, SentenceTransformer):
        return {"queries": queries.tolist(), "documents": documents.tolist()}
    return {"scores": model.similarity(queries, documents).tolist()}


if __name__ == "__main__":
    from ltr.neural.conversion import export
    from ltr.neural.original import load_original

    kinds = {"CrossEncoder": "cross-encoder", "MultiVectorEncoder": "late-interaction", "SparseEncoder": "sparse"}
    root = Path(sys.argv[1])
    for name, made in build(root / "parts").items():
        made.save(str(root / name), create_model_card=False)
        (root / f"{name}.json").write_text(json.dumps(outputs(type(made)(str(root / name)))))
        if name != "three-labels":  # converted here, since a process for each would take a minute
            kind = kinds.get(type(made).__name__, "encoder")
            (root / "prepared" / name).mkdir(parents=True)
            export(load_original(str(root / name), kind, None), kind, root / "prepared" / name, str(root / name))
