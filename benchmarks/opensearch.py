"""A real OpenSearch cluster or Elasticsearch node on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

NOBODY = 65534  # neither runs as root
_BRIEF = "-XX:TieredStopAtLevel=1 -XX:-AlwaysPreTouch"
_ELASTICSEARCH_OPTIONS = {
    "discovery.type": "single-node",
    "http.max_content_length": "1mb",  # so that a test meets it with little data
    "xpack.security.enabled": "true",
    "xpack.security.authc.anonymous.roles": "anonymous",
}
ADMIN = ("admin", "made-up")  # every user has this password


class Nodes:
    def __init__(self, home: Path, count: int, java_options: str) -> None:
        self._home, self._java_options = home, java_options
        with ExitStack() as held:
            ports = [
                held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2 * count)
            ]
        self._http, self._transport = ports[:count], ports[count:]
        self.hosts = [f"http://127.0.0.1:{port}" for port in self._http]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def start(self) -> None:
        """Those that are not running. Returns once every shard has its copies."""
        for number in set(range(len(self.hosts))) - set(self.processes):
            self.processes[number] = self._launch(number)
        wanted = {"wait_for_status": "green", "wait_for_nodes": len(self.hosts), "timeout": "2s"}
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline and all(each.poll() is None for each in self.processes.values()):
            with suppress(httpx.TransportError):
                if all(
                    httpx.get(f"{host}/_cluster/health", params=wanted, auth=ADMIN, trust_env=False).is_success
                    for host in self.hosts
                ):
                    return
            time.sleep(0.5)
        raise RuntimeError(f"The cluster did not start: {(self._home / 'output').read_text()[-3000:]}")

    def kill(self, *numbers: int) -> None:
        for number in numbers or list(self.processes):
            process = self.processes.pop(number)
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):  # Elasticsearch has a launcher
                    child.kill()
            process.kill()
            process.wait()

    def _launch(self, number: int) -> subprocess.Popen[bytes]:
        home = self._home / str(number)
        options = {
            "node.name": f"node-{number}",
            "network.host": "127.0.0.1",
            "http.port": self._http[number],
            "transport.port": self._transport[number],
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        if (home / "bin" / "opensearch").exists():
            program, prefix = "opensearch", "OPENSEARCH"
            options["discovery.seed_hosts"] = ",".join(f"127.0.0.1:{port}" for port in self._transport)
            options["cluster.initial_cluster_manager_nodes"] = "node-0"
        else:
            program, prefix = "elasticsearch", "ES"
            options |= _ELASTICSEARCH_OPTIONS
        variables = {
            "PATH": os.environ["PATH"],
            f"{prefix}_JAVA_HOME": str(Path(shutil.which("java") or "java").resolve().parents[1]),
            f"{prefix}_JAVA_OPTS": f"-Xms1g -Xmx1g {self._java_options}",
            f"{prefix}_TMPDIR": str(home / "logs"),
        }
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        command = [home / "bin" / program, *(f"-E{name}={value}" for name, value in options.items())]
        with (self._home / "output").open("ab") as output:
            return subprocess.Popen(command, cwd=home, env=variables, stdout=output, stderr=output, **user)


@contextmanager
def opensearch(
    installed: Path, count: int = 1, *, plugin: Path | None = None, config: Mapping[str, str] = {}, brief: bool = True
) -> Iterator[Nodes]:
    """`installed` may be an Elasticsearch, for one node; `config` must then have its users' files, by name.

    A `brief` cluster starts sooner and searches more slowly.
    """
    with tempfile.TemporaryDirectory(prefix="ltr-opensearch-") as folder:
        home = Path(folder)
        for number in range(count):
            node = shutil.copytree(installed, home / str(number))
            for name in ("plugins", "extensions", "logs"):
                (node / name).mkdir(exist_ok=True)
            for name, text in config.items():
                (node / "config" / name).write_text(text)
            if plugin:
                shutil.copytree(plugin, node / "plugins" / plugin.name)
        for path in (home, *home.rglob("*")) if os.getuid() == 0 else ():
            os.chown(path, NOBODY, NOBODY)
        nodes = Nodes(home, count, _BRIEF if brief else "")
        try:
            nodes.start()
            yield nodes
        finally:
            nodes.kill()
