"""Embedding a catalog: on Ray if it is asked for, else on a GPU where there is one, and otherwise on every core.

The GPU is driven by sentence-transformers in a process of its own, so that torch never shares one with faiss.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import numpy as np

from ltr.neural.cache import load_prepared
from ltr.neural.encoder import Encoder
from ltr.neural.identity import EncoderIdentity
from ltr.neural.packed import is_bento
from ltr.runtime.arrays import Floats
from ltr.runtime.portable import Locate, MapParts, Portable, files_under
from ltr.runtime.processes import python_running
from ltr.runtime.progress import note
from ltr.runtime.workers import in_parts, workers

WORTH_STARTING = 500  # texts; loading torch, or starting Ray's workers, takes as long as embedding these
TEXTS_A_PART = 32  # a build embeds some 2,000 at a time, and all of a cluster's cores should have some


def accelerator() -> str:
    """torch's name for it, or none."""
    if is_bento():  # which has no torch
        return ""
    return os.environ.get("LTR_DEVICE", "cuda" if shutil.which("nvidia-smi") else "")


@contextmanager
def bulk_encoder(encoder: Encoder, ray: str = "") -> Iterator[Callable[[Sequence[str]], Floats]]:
    """`ray` is a cluster's address."""
    device = "" if encoder.identity.tuned_from else accelerator()  # a tuned encoder is kept only as ONNX
    source = encoder.prepared.manifest
    with ExitStack() as running:

        @cache
        def device_process() -> subprocess.Popen[str]:
            command = python_running(
                __name__, source.name, source.revision or "", encoder.identity.document_prefix, device
            )
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
            running.callback(process.wait)
            running.callback(process.kill)
            return process

        @cache
        def on_ray() -> MapParts[Sequence[str], Floats]:
            folder = encoder.prepared.folder
            portable = Portable(partial(_start_encoder, folder, encoder.identity), files_under(folder))
            return running.enter_context(workers(encoder.encode_passages, portable, ray))

        def encode(texts: Sequence[str]) -> Floats:
            nonlocal device
            if ray and len(texts) >= WORTH_STARTING:
                return np.concatenate(list(on_ray()(in_parts(texts, TEXTS_A_PART))))
            if device and len(texts) >= WORTH_STARTING:
                with suppress(OSError, ValueError):
                    return _encode_in(device_process(), encoder, texts)
                note(f"sentence-transformers could not run on the device {device}, so the CPU embeds")
                device = ""
            return encoder.encode_passages(texts)

        yield encode


def _start_encoder(folder: Path, identity: EncoderIdentity, locate: Locate) -> Callable[[Sequence[str]], Floats]:
    return Encoder(load_prepared(locate(folder), "encoder"), identity).encode_passages


def _encode_in(process: subprocess.Popen[str], encoder: Encoder, texts: Sequence[str]) -> Floats:
    """A line of JSON goes in, and a line of float32 in hexadecimal comes back."""
    assert process.stdin and process.stdout
    print(json.dumps(list(texts)), file=process.stdin, flush=True)
    reply = bytes.fromhex(process.stdout.readline())
    return np.frombuffer(reply, np.float32).reshape(len(texts), encoder.size)


if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    replies = sys.stdout
    sys.stdout = sys.stderr  # so that nothing a library prints is taken for a reply
    from sentence_transformers import SentenceTransformer

    name, revision, prompt, chosen_device = sys.argv[1:]
    model = SentenceTransformer(name, revision=revision or None, device=chosen_device)
    for line in sys.stdin:
        vectors = model.encode_document(json.loads(line), prompt=prompt, batch_size=128, normalize_embeddings=True)
        print(np.asarray(vectors, np.float32).tobytes().hex(), file=replies, flush=True)
