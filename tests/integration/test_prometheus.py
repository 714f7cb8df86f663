"""A real Prometheus scrapes the running operator, with the chart's rules loaded."""

import json
import re

import pytest
import urllib3
import yaml

from ekshealth.sandbox import program, wait_until
from ekshealth.sandbox.processes import reserve_port
from tests.support.operator import CHART

RULES = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
FOREIGN_IMAGE = "602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni:v1.20.4"


class Prometheus:
    def __init__(self, box, folder, port, target):
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "ekshealth", "static_configs": [{"targets": [target]}]}],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self._address = f"127.0.0.1:{port}"
        self._process = box.spawn(
            program("prometheus"),
            f"--config.file={folder}/prometheus.yaml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self._address}",
        )
        wait_until(self._is_ready, "Prometheus to start")

    def _is_ready(self):
        self._process.check_alive()
        return "Server is ready" in self._process.output()

    def query(self, expression):
        reply = urllib3.request("GET", f"http://{self._address}/api/v1/query", fields={"query": expression}).json()
        if reply["status"] != "success":
            pytest.fail(f"{expression}: {reply['error']}")
        return reply["data"]["result"]

    def wait(self, expression):
        return wait_until(lambda: self.query(expression), expression)

    def alerts(self):
        """Pending ones too: the test does not wait out their minutes."""
        return {sample["metric"]["alertname"] for sample in self.query("ALERTS")}


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"].replace("$cluster", ".*") for panel in panels for target in panel["targets"]]


def test_prometheus_follows_a_drift_and_its_repair_and_answers_the_dashboard(box, operator, tmp_path):
    replica = operator.launch()
    with reserve_port() as holder:
        prometheus = Prometheus(box, tmp_path, holder.getsockname()[1], f"127.0.0.1:{replica.port}")
    wait_until(lambda: prometheus.alerts() == {"EKSHealthMetricsAbsent"}, "the lack of an EKSHealth to show")
    operator.apply()
    prometheus.wait('ekshealth_condition{name="cluster", type="Ready", status="true"} == 1')
    wait_until(lambda: not prometheus.alerts(), "silence")

    box.kubectl("label", "--namespace=kube-system", "daemonset/aws-node", "kustomize.toolkit.fluxcd.io/name=addons")
    box.set_image("DaemonSet", "aws-node", "kube-system", "aws-node", FOREIGN_IMAGE)
    prometheus.wait('ekshealth_condition{type="ImagesHealthy", status="false"} == 1')
    prometheus.wait('ekshealth_findings{code="WrongRegistry", object_namespace="kube-system", repair_reason="Owned"}')
    expected = {"EKSHealthFamilyUnhealthy", "EKSHealthRepairHeld"}
    wait_until(lambda: prometheus.alerts() == expected, "the drift's alerts")
    answered = {query for query in dashboard_queries() if prometheus.query(query)}

    box.kubectl("annotate", "--namespace=kube-system", "daemonset/aws-node", "ekshealth.io/repair=enabled")
    prometheus.wait('ekshealth_repairs_total{action="RelocateImage", result="Succeeded"} == 1')
    prometheus.wait('ekshealth_condition{type="ImagesHealthy", status="true"} == 1')
    prometheus.wait("absent(ekshealth_findings)")
    wait_until(lambda: not prometheus.alerts(), "silence again")
    answered |= {query for query in dashboard_queries() if prometheus.query(query)}
    assert answered == set(dashboard_queries())

    # A rule on a misspelt metric would stay silent for ever.
    for metric in set(re.findall(r"\bekshealth_\w+", RULES.read_text())):
        assert prometheus.query(f"count_over_time({metric}[5m])"), metric
