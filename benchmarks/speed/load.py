"""Requests over HTTP, from a client that leaves the cores to the service."""

import json
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed.latency import Times

CLIENTS = 8
_HEAD = "POST /search HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json"
REQUESTS_A_CONNECTION = 20  # or all the connections might stay with one worker


def under_load(port: int, queries: Sequence[str]) -> tuple[float, Times]:
    """Requests a second, and their times."""

    def client(some: Sequence[str]) -> list[float]:
        seconds = []
        with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
            for query in some:
                body = json.dumps({"query": query})
                began = time.perf_counter()
                connection.sendall(f"{_HEAD}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
                status, *headers = iter(replies.readline, b"\r\n")
                length = next(line for line in headers if line.lower().startswith(b"content-length:"))
                reply = replies.read(int(length.partition(b":")[2]))
                if b" 200 " not in status:
                    raise SystemExit(f"The service answered {status!r}: {reply!r}")
                seconds.append(time.perf_counter() - began)
        return seconds

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = [
            queries[start : start + REQUESTS_A_CONNECTION] for start in range(0, len(queries), REQUESTS_A_CONNECTION)
        ]
        seconds = [each for taken in pool.map(client, shares) for each in taken]
    return len(seconds) / (time.perf_counter() - began), Times.of(seconds)
