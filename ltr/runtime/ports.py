"""A taken port, said in one line rather than a server's traceback."""

import ipaddress
import socket
import time
from contextlib import suppress

from ltr.errors import InputError

RELEASE_SECONDS = 1  # for the workers of a service that was just killed


def require_free_port(host: str, port: int) -> None:
    if is_free(host, port):
        return
    time.sleep(RELEASE_SECONDS)
    try:
        _listen_briefly(host, port)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with --port.") from None


def is_free(host: str, port: int) -> bool:
    with suppress(OSError):
        _listen_briefly(host, port)
        return True
    return False


def _listen_briefly(host: str, port: int) -> None:
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
