"""Embedding a catalog: on a GPU where there is one, and otherwise on every core.

The GPU is driven by sentence-transformers in a process of its own, so that torch never shares one with faiss.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import numpy as np

from ltr.neural.encoder import Encoder
from ltr.runtime.arrays import Floats
from ltr.runtime.processes import python_running
from ltr.runtime.progress import note

WORTH_STARTING = 500  # texts; loading torch takes as long as embedding these on the CPU


@contextmanager
def bulk_encoder(encoder: Encoder) -> Iterator[Callable[[Sequence[str]], Floats]]:
    device = os.environ.get("LTR_DEVICE", "cuda" if shutil.which("nvidia-smi") else "")
    with ExitStack() as running:

        @cache
        def device_process() -> subprocess.Popen[str]:
            command = python_running(__name__, encoder.source, device)
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            process = subprocess.Popen(command, **pipes, stderr=subprocess.DEVNULL, text=True)  # type: ignore[call-overload]
            running.callback(process.wait)
            running.callback(process.kill)
            return process  # type: ignore[no-any-return]

        def encode(texts: Sequence[str]) -> Floats:
            nonlocal device
            if device and len(texts) >= WORTH_STARTING:
                with suppress(OSError, ValueError):
                    process = device_process()
                    assert process.stdin and process.stdout
                    print(
                        json.dumps([encoder.identity.document_prefix + text for text in texts]),
                        file=process.stdin,
                        flush=True,
                    )
                    return np.frombuffer(bytes.fromhex(process.stdout.readline()), np.float32).reshape(
                        len(texts), encoder.size
                    )
                note(f"sentence-transformers could not run on the device {device}, so the CPU embeds")
                device = ""
            return encoder.encode_passages(texts)

        yield encode


if __name__ == "__main__":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    replies, sys.stdout = sys.stdout, sys.stderr
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(sys.argv[1], device=sys.argv[2])
    for line in sys.stdin:
        vectors = model.encode(json.loads(line), prompt="", batch_size=128, normalize_embeddings=True)
        print(np.asarray(vectors, np.float32).tobytes().hex(), file=replies, flush=True)
