"""Talking to a search cluster. Credentials come from the environment, and go nowhere but into a header."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import opensearchpy
from opensearchpy import helpers

from ltr.errors import ClusterError, InputError
from ltr.runtime.ports import is_loopback

Json = dict[str, Any]

USER = "LTR_CLUSTER_USER"
PASSWORD = "LTR_CLUSTER_PASSWORD"
API_KEY = "LTR_CLUSTER_API_KEY"
AUTHORITY = "LTR_CLUSTER_CA_FILE"

PATIENT_SECONDS = 120  # for loading and training, where no visitor waits
# After this many requests in a row got no answer, the next are refused at once for a moment.
FAILURES = 3
REST_SECONDS = 1

BULK_ATTEMPTS = 6
BULK_ITEMS = 500
BULK_BYTES = 20_000_000
FIRST_WAIT_SECONDS = 0.5  # doubled after each attempt
_TRANSIENT_STATUSES = (429, 502, 503, 504)

for _name in ("opensearch", "opensearchpy.trace"):  # they log a traceback for each retry, and whole bodies
    logging.getLogger(_name).setLevel(logging.ERROR)


class Cluster:
    def __init__(self, hosts: Sequence[str], seconds: float = PATIENT_SECONDS) -> None:
        user = os.environ.get(USER)
        key = os.environ.get(API_KEY)
        for address in map(urlsplit, hosts):
            if (user or key) and address.scheme != "https" and not is_loopback(address.hostname or ""):
                raise InputError(f"{address.geturl()} would get the cluster's credentials unencrypted. Use https.")
        self.hosts = hosts
        self._failures = 0
        self._resting_until = 0.0
        self._client = opensearchpy.OpenSearch(
            list(hosts),
            http_auth=(user, os.environ.get(PASSWORD, "")) if user else None,
            headers={"authorization": f"ApiKey {key}"} if key else None,
            verify_certs=True,
            ca_certs=os.environ.get(AUTHORITY),
            timeout=seconds,
            max_retries=min(len(hosts), 2),
            retry_on_timeout=len(hosts) > 1,
            dead_timeout=1,
            timeout_cutoff=3,
            pool_maxsize=32,
        )

    def call(self, method: str, path: str, body: Any = None, *, allow: Sequence[int] = (), **params: Any) -> Any:
        """None for a status in `allow`."""
        with self._explained():
            try:
                return self._client.transport.perform_request(method, path, params, body)
            except opensearchpy.TransportError as error:
                if error.status_code not in allow:
                    raise
                return None

    def search(self, index: str, bodies: Sequence[Json], **header: Any) -> list[Json]:
        """One round trip. Each reply may be an error or partial, which `shortfall_of` tells."""
        lines = [line for body in bodies for line in ({"index": index, **header}, body)]
        with self._explained():
            replies: list[Json] = self._client.msearch(body=lines)["responses"]
        return replies

    def scan(self, index: str, body: Json) -> Iterator[Json]:
        """Every hit, as of one moment. It fails rather than leave out a shard."""
        with self._explained():
            yield from helpers.scan(self._client, body, index=index, size=2000)

    def write(self, actions: Sequence[Json], attempts: int = BULK_ATTEMPTS) -> dict[str, str]:
        """Returns why, for each id that the cluster refuses for good. Every action must be safe to send again."""
        refused: dict[str, str] = {}
        for attempt in range(attempts):
            time.sleep(FIRST_WAIT_SECONDS * 2 ** (attempt - 1) if attempt else 0)
            try:
                actions = self._write_once(actions, refused)
                trouble = "it is too busy, or a shard is missing"
            except ClusterError as error:
                trouble = str(error)
            if not actions:
                return refused
        raise ClusterError(f"{len(actions):,} documents were not written: {trouble}")

    def _write_once(self, actions: Iterable[Json], refused: dict[str, str]) -> list[Json]:
        to_retry = []
        with self._explained():
            outcomes = helpers.streaming_bulk(
                self._client, actions, chunk_size=BULK_ITEMS, max_chunk_bytes=BULK_BYTES, raise_on_error=False
            )
            for action, (done, item) in zip(actions, outcomes, strict=True):
                ((operation, outcome),) = item.items()
                already_there = operation == "create" and outcome["status"] == 409
                if done or already_there or outcome.get("result") == "not_found":
                    continue
                if outcome["status"] == 400:
                    refused[action["_id"]] = _reason(outcome["error"])
                elif outcome["status"] in _TRANSIENT_STATUSES:
                    to_retry.append(action)
                else:
                    raise ClusterError(f"The cluster takes no writes: {_reason(outcome['error'])}")
        return to_retry

    @contextmanager
    def _explained(self) -> Iterator[None]:
        where = f"The cluster at {', '.join(self.hosts)}"
        if time.monotonic() < self._resting_until:
            raise ClusterError(f"{where} is not answering.")
        try:
            yield
        except opensearchpy.SSLError as error:
            raise ClusterError(f"{where} is not trusted ({error.error}). Name its authority in {AUTHORITY}.") from None
        except opensearchpy.ConnectionError as error:
            self._failures += 1
            if self._failures >= FAILURES:
                self._resting_until = time.monotonic() + REST_SECONDS
            cause = "in time" if isinstance(error, opensearchpy.ConnectionTimeout) else "at all"
            raise ClusterError(f"{where} did not answer {cause}.") from None
        except (opensearchpy.AuthenticationException, opensearchpy.AuthorizationException) as error:
            # Not its own text, which may name the user.
            raise ClusterError(
                f"{where} refused access ({error.status_code}). Check {USER} and {PASSWORD}, or {API_KEY}."
            ) from None
        except opensearchpy.OpenSearchException as error:
            raise ClusterError(f"{where} failed: {str(error)[:500]}") from None
        self._failures = 0


def shortfall_of(reply: Json) -> str | None:
    if "error" in reply:
        return f"failed ({reply['error'].get('type')})"
    if missing := reply["_shards"]["total"] - reply["_shards"]["successful"]:
        return f"lacks {missing} of {reply['_shards']['total']} shards"
    return "ran out of time" if reply["timed_out"] else None


def _reason(error: Json) -> str:
    return str((error.get("caused_by") or error).get("reason"))[:300]
