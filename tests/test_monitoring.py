"""The alert rules and the dashboard's queries, checked by Prometheus's own tool."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

MONITORING = Path(__file__).parent.parent / "monitoring"
pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_query_of_the_dashboard_parses(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_overload_raises_its_alert_and_a_little_does_not(tmp_path):
    def case(refused_a_minute, alerts):
        series = {
            'ltr_searches_total{job="ltr",ranker="blend"}': 1000,
            'ltr_overload_refusals_total{job="ltr"}': refused_a_minute,
        }
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": f"0+{step}x20"} for name, step in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count(ALERTS{alertstate="firing"}) or vector(0)',
                    "eval_time": "15m",
                    "exp_samples": [{"labels": "{}", "value": alerts}],
                }
            ],
        }

    suite = {"rule_files": [str(MONITORING / "alerts.yml")], "tests": [case(50, alerts=1), case(2, alerts=0)]}
    (tmp_path / "test.yml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "test.yml")
