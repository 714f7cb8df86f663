import os
import shutil

import pytest

from tests.e2e import downloads, images, seal
from tests.e2e.node import KUBECONFIG, Node
from tests.e2e.shell import LOGS, CommandError, run

EVIDENCE = (
    "get ekshealth --output=yaml",
    "get nodes,pods,services --all-namespaces --output=wide",
    "get events --all-namespaces --field-selector=type=Warning",
    "logs --namespace=ekshealth deployment/ekshealth --tail=60",
)


@pytest.fixture(scope="session")
def node():
    if not seal.is_sealed():
        pytest.exit("these tests change mounts and routes: start them with tests/e2e/run", returncode=2)
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    os.environ["PATH"] = downloads.search_path()
    seal.furnish()
    # Keeps kubectl's and Helm's caches out of the user's own folders.
    for variable in ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"):
        os.environ[variable] = str(seal.WORK / variable.lower())
    images.start_registries()
    images.publish()
    return Node()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The cluster ends with the run, so a failure shows its state."""
    report = yield
    if report.failed and KUBECONFIG.exists():
        for question in EVIDENCE:
            try:
                answer = run("kubectl", *question.split())
            except CommandError as error:
                answer = str(error)
            report.sections.append((f"kubectl {question}", answer))
        report.sections.append(("the servers' logs", str(LOGS)))
    return report
