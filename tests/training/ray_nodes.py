"""A Ray cluster on loopback. Each line read starts a node with that temporary folder, and is answered with a line.

Run it in `environment(home)`, under which Ray contacts nothing outside the machine.
"""

import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

# A node that refuses the connection is then known to be lost within a second.
QUICK_TO_NOTICE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_failure_threshold": 3,
}


def environment(home):
    # Without this file the head asks three clouds' metadata services where it is, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or the head reports that they are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or each process finds its address by routing to a public one
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_worker_register_timeout_seconds": "600",
        "RAY_agent_register_timeout_ms": "600000",
        "HF_HUB_OFFLINE": "1",
    }


def free_ports():
    """A node that must wait for its agents to choose their own gives up on a busy machine."""
    names = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")
    with ExitStack() as open_sockets:
        servers = {name: open_sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: server.getsockname()[1] for name, server in servers.items()}


if __name__ == "__main__":
    assert (Path.home() / "ray_bootstrap_config.yaml").exists()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray._private.node import Node
    from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port
    from ray.cluster_utils import Cluster

    Node.start_api_server = lambda *_, **__: None  # with no dashboard, all that it does is usage statistics
    start_raylet = Node.start_raylet

    def without_waiting_for_the_dashboards_agent(node, *arguments, **options):
        persist_port(node.get_session_dir_path(), node.node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, -1)
        start_raylet(node, *arguments, **options)

    Node.start_raylet = without_waiting_for_the_dashboards_agent
    cluster = Cluster()
    head = {"include_dashboard": False, "no_monitor": True, "_system_config": QUICK_TO_NOTICE}
    for line in sys.stdin:
        node = cluster.add_node(
            node_ip_address="127.0.0.1",
            resources={"TPU": 0},  # which would be looked up in a metadata service
            include_log_monitor=False,
            env_vars={"TMPDIR": line.strip()},
            **free_ports(),
            **({} if cluster.head_node else head),
        )
        print(cluster.address, node.all_processes["raylet"][0].process.pid, file=replies, flush=True)
    cluster.shutdown()
