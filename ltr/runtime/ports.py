"""A taken port, said in one line rather than a server's traceback."""

import ipaddress
import socket
import time
from contextlib import suppress

from ltr.errors import InputError

RELEASE_SECONDS = 1  # for the workers of a service that was just killed


def require_free_port(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError):
        return socket.create_server((host, port), family=family).close()
    time.sleep(RELEASE_SECONDS)
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error.strerror}). Choose another with --port.") from None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
