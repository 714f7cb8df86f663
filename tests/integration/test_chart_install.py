"""Both ways to install, against a real API server. tests/e2e runs the pod that they make."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from ekshealth.sandbox.programs import program
from ekshealth.sandbox.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
CRD = "ekshealths.ekshealth.io"


@pytest.fixture
def fresh(box):
    """A cluster that has never had ekshealth. It gets the CRD back, since other tests share it."""
    box.kubectl("delete", "crd", CRD, "--ignore-not-found")
    yield box
    box.kube.apply(yaml.safe_load((DEPLOY.parent / "crds/ekshealth.yaml").read_text()))


def helm(box, *arguments):
    command = [program("helm"), *arguments, "--namespace=ekshealth"]
    result = subprocess.run(command, env=box.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_one_release_holds_the_crd_and_the_resource_and_an_upgrade_reaches_both(fresh, tmp_path):
    helm(fresh, "install", "ekshealth", DEPLOY / "chart", "--create-namespace", "--set=spec.dns.stale={10.100.0.10}")
    fresh.kube.discover()
    first = fresh.kube.get("EKSHealth", "cluster")
    assert first["spec"]["dns"]["stale"] == ["10.100.0.10"]

    newer = shutil.copytree(DEPLOY / "chart", tmp_path / "chart")
    crd = yaml.safe_load((newer / "crds/ekshealth.yaml").read_text())
    crd["spec"]["names"]["shortNames"] = ["newer"]
    (newer / "crds/ekshealth.yaml").write_text(yaml.safe_dump(crd))
    helm(fresh, "upgrade", "ekshealth", newer, "--set=spec.repairs.mode=DryRun")
    second = fresh.kube.get("EKSHealth", "cluster")
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert second["spec"]["repairs"]["mode"] == "DryRun"
    assert not second["spec"].get("dns", {}).get("stale")
    assert fresh.kube.get("CustomResourceDefinition", CRD)["spec"]["names"]["shortNames"] == ["newer"]

    helm(fresh, "upgrade", "ekshealth", DEPLOY / "chart")
    helm(fresh, "uninstall", "ekshealth")
    assert not fresh.kube.list("EKSHealth")
    assert "deletionTimestamp" not in fresh.kube.get("CustomResourceDefinition", CRD)["metadata"]


def test_the_plain_manifest_applies_in_one_call_and_every_example_is_valid(fresh):
    fresh.kubectl("apply", "--filename", DEPLOY / "install.yaml")
    wait_until(lambda: fresh.kube.list("Pod", "ekshealth"), "the operator's pod to be admitted")
    values = DEPLOY / "examples/production-values.yaml"
    resources = [f"--filename={path}" for path in (DEPLOY / "examples").iterdir() if path != values]
    assert fresh.kubectl("apply", "--dry-run=server", *resources).count("created") == len(resources)
    helm(fresh, "template", "ekshealth", DEPLOY / "chart", f"--values={values}")
