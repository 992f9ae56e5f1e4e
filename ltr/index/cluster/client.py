"""Talking to a search cluster. Credentials come from the environment, and go nowhere but into a header."""

import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import opensearchpy
import orjson
from opensearchpy import helpers

from ltr.errors import ClusterError, InputError
from ltr.runtime.ports import is_loopback

Json = dict[str, Any]

USER = "LTR_CLUSTER_USER"
PASSWORD = "LTR_CLUSTER_PASSWORD"
API_KEY = "LTR_CLUSTER_API_KEY"
AWS_REGION = "LTR_CLUSTER_AWS_REGION"
AUTHORITY = "LTR_CLUSTER_CA_FILE"

PATIENT_SECONDS = 120  # for loading and training, where no visitor waits
# After this many requests in a row got no answer, the next are refused at once for a moment.
FAILURES = 3
REST_SECONDS = 1

BULK_ATTEMPTS = 6
BULK_ITEMS = 500
MAX_REQUEST_BYTES = 10_000_000  # the smaller nodes of AWS take 10 MiB
FIRST_WAIT_SECONDS = 0.5  # doubled after each attempt
_TRANSIENT_STATUSES = (429, 502, 503, 504)
_TOO_LARGE = 413
_ACTION = re.compile(r"\[((?:cluster|indices):[a-z/_]+)")  # as both makers' refusals name it

for _name in ("opensearch", "opensearchpy.trace"):  # they log a traceback for each retry, and whole bodies
    logging.getLogger(_name).setLevel(logging.ERROR)


class AccessError(ClusterError):
    """The cluster does not know the credentials, or they lack a privilege."""


class _Serializer(opensearchpy.JSONSerializer):
    def loads(self, s: str) -> Any:
        """A search's documents are most of a megabyte, which orjson reads several times faster."""
        try:
            return orjson.loads(s)
        except orjson.JSONDecodeError:  # it refuses half a surrogate pair, which a user's document may hold
            return super().loads(s)


class Cluster:
    def __init__(self, hosts: Sequence[str], seconds: float = PATIENT_SECONDS) -> None:
        user = os.environ.get(USER)
        key = os.environ.get(API_KEY)
        region = os.environ.get(AWS_REGION)
        if region and (user or key):
            raise InputError(
                f"A request can carry one kind of credentials. Unset {AWS_REGION}, or {USER} and {API_KEY}."
            )
        for address in map(urlsplit, hosts):
            if (user or key or region) and address.scheme != "https" and not is_loopback(address.hostname or ""):
                raise InputError(f"{address.geturl()} would get the cluster's credentials unencrypted. Use https.")
        self.hosts = hosts
        self._failures = 0
        self._resting_until = 0.0
        basic = (user, os.environ.get(PASSWORD, "")) if user else None
        self._client = opensearchpy.OpenSearch(
            list(hosts),
            http_auth=_aws_signer(region) if region else basic,
            headers={"authorization": f"ApiKey {key}"} if key else None,
            serializer=_Serializer(),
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

    def _write_once(self, actions: Sequence[Json], refused: dict[str, str]) -> list[Json]:
        to_retry = []
        too_large = []
        with self._explained():
            outcomes = helpers.streaming_bulk(
                self._client,
                actions,
                chunk_size=BULK_ITEMS,
                max_chunk_bytes=MAX_REQUEST_BYTES,
                raise_on_error=False,
                ignore_status=_TOO_LARGE,
            )
            for action, (done, item) in zip(actions, outcomes, strict=True):
                ((operation, outcome),) = item.items()
                already_there = operation == "create" and outcome["status"] == 409
                if done or already_there or outcome.get("result") == "not_found":
                    continue
                if outcome["status"] == 400:
                    refused[action["_id"]] = _reason(outcome["error"])
                elif outcome["status"] == _TOO_LARGE:
                    too_large.append(action)
                elif outcome["status"] in _TRANSIENT_STATUSES:
                    to_retry.append(action)
                else:
                    raise ClusterError(f"The cluster takes no writes: {_reason(outcome['error'])}")
        if too_large and len(actions) == 1:
            refused[actions[0]["_id"]] = "it is larger than the cluster's http.max_content_length"
        elif too_large:
            half = len(too_large) // 2
            to_retry += self._write_once(too_large[:half], refused) + self._write_once(too_large[half:], refused)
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
        except opensearchpy.AuthenticationException:  # not its own text, which may name the user
            raise AccessError(f"{where} refused access (401). Check {USER} and {PASSWORD}, or {API_KEY}.") from None
        except opensearchpy.AuthorizationException as error:
            raise AccessError(f"{where} refused access (403): {_refusal(str(error.info))}.") from None
        except opensearchpy.TransportError as error:
            details = error.info.get("error") if isinstance(error.info, dict) else None
            reason = _reason(details) if isinstance(details, dict) else str(error)[:500]
            raise ClusterError(f"{where} failed ({error.status_code}): {reason}") from None
        except opensearchpy.OpenSearchException as error:
            raise ClusterError(f"{where} failed: {str(error)[:500]}") from None
        self._failures = 0


def shortfall_of(reply: Json) -> str | None:
    if "error" in reply:
        return f"failed ({_root_cause(reply['error']).get('type')})"
    if missing := reply["_shards"]["total"] - reply["_shards"]["successful"]:
        return f"lacks {missing} of {reply['_shards']['total']} shards"
    return "ran out of time" if reply["timed_out"] else None


def reason_of(reply: Json) -> str | None:
    """In the cluster's words, why a search or one of its shards failed."""
    if "error" in reply:
        return _reason(reply["error"])
    failures = reply["_shards"].get("failures")
    return _reason(failures[0]["reason"]) if failures else None


def _root_cause(error: Json) -> Json:
    if error.get("failed_shards"):
        error = error["failed_shards"][0]["reason"]
    while error.get("caused_by"):
        error = error["caused_by"]
    return error


def _reason(error: Json) -> str:
    cause = _root_cause(error)
    reason = str(cause.get("reason"))
    return _refusal(reason) if cause.get("type") == "security_exception" else reason[:300]


def _refusal(text: str) -> str:
    """Not the text itself, which names the user."""
    if action := _ACTION.search(text):
        return f"the credentials lack the privilege for {action[1]}"
    return "check the credentials, and the cluster's access policy"


def _aws_signer(region: str) -> Any:
    """With the credentials that any AWS tool would find here."""
    try:
        from botocore.session import Session
    except ImportError:
        raise InputError(f"{AWS_REGION} needs botocore: pip install 'ltr[aws]'") from None
    if (credentials := Session().get_credentials()) is None:
        raise InputError(f"{AWS_REGION} is set, but there are no AWS credentials here, such as AWS_ACCESS_KEY_ID.")
    return opensearchpy.Urllib3AWSV4SignerAuth(credentials, region)
