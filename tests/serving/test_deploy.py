"""The Compose file and the Kubernetes manifest name the service's real routes, port and variables."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from bentoml._internal.configuration.containers import BentoMLContainer
from bentoml._internal.container.generate import BENTO_UID_GID

from ltr.serving.http import access
from ltr.serving.http.keys import ADMIN_KEY, PUBLIC_KEY

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]["search"]
SERVICE, REPLICAS = yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yaml").read_text())
POD = REPLICAS["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
VARIABLES = {each["name"]: each for each in CONTAINER["env"]}
PORT = BentoMLContainer.http.port.get()


def test_the_probes_ask_routes_that_need_no_key_on_the_services_port():
    probes = {name: CONTAINER[f"{name}Probe"]["httpGet"] for name in ("startup", "liveness", "readiness")}
    assert [probe["path"] for probe in probes.values()] == ["/readyz", "/livez", "/readyz"]
    assert {probe["path"] for probe in probes.values()} <= set(access._OPEN_PATHS)
    ports = {each["name"]: each["containerPort"] for each in CONTAINER["ports"]}
    assert {ports[probe["port"]] for probe in probes.values()} == {PORT}
    assert ports[SERVICE["spec"]["ports"][0]["targetPort"]] == PORT

    health = urlsplit(re.search(r"http://[^']+", COMPOSE["healthcheck"]["test"][-1])[0])
    assert (health.port, health.path) == (PORT, "/readyz")
    assert COMPOSE["ports"] == [f"127.0.0.1:{PORT}:{PORT}"]


def test_every_variable_is_one_that_the_service_reads():
    source = "".join(path.read_text() for folder in ("ltr", "serving") for path in (ROOT / folder).rglob("*.py"))
    names = {*VARIABLES, *COMPOSE["environment"]} - {"NUMBA_CACHE_DIR"}
    assert [name for name in names if f'"{name}"' not in source] == []


def test_the_keys_come_from_secrets():
    for key, secret in zip((PUBLIC_KEY, ADMIN_KEY), COMPOSE["secrets"], strict=True):
        assert f"{key}=$$(cat /run/secrets/{secret})" in COMPOSE["command"][-1]
        assert not VARIABLES[key]["valueFrom"]["secretKeyRef"].get("optional")


def test_the_images_own_user_can_write_wherever_the_service_does():
    assert POD["securityContext"]["runAsUser"] == POD["securityContext"]["fsGroup"] == BENTO_UID_GID
    mounts = tuple(each["mountPath"] for each in CONTAINER["volumeMounts"])
    compose_mounts = (COMPOSE["volumes"][0]["target"], COMPOSE["tmpfs"][0].partition(":")[0], "/dev/shm")
    for name in ("LTR_WORKSPACE", "BENTOML_HOME", "NUMBA_CACHE_DIR"):
        assert VARIABLES[name]["value"].startswith(mounts)
        assert COMPOSE["environment"][name].startswith(compose_mounts)
