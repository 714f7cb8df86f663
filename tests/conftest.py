"""Keeps every test on this machine, and away from the user's cluster and AWS account."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ekshealth.sandbox.environment import sealed
from tests.support import network

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure(config):
    descriptor, record = tempfile.mkstemp(prefix="network-record-")
    os.close(descriptor)
    config.add_cleanup(Path(record).unlink)
    # The first download of the sandbox's programs may need a proxy.
    proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    direct = ",".join(filter(None, ["127.0.0.1,localhost,::1", proxies.get("no_proxy") or proxies.get("NO_PROXY")]))
    guarded = Path(__file__).parent / "support" / "guarded"
    env = sealed(os.environ) | proxies | {"no_proxy": direct, "NO_PROXY": direct, network.RECORD: record}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(guarded), env.get("PYTHONPATH")]))
    os.environ.clear()
    os.environ.update(env)
    network.install()


@pytest.fixture(autouse=True)
def network_record():
    record = Path(os.environ[network.RECORD])
    yield record
    if attempts := record.read_text():
        record.write_text("")
        pytest.fail(f"the test tried to leave loopback:\n{attempts}", pytrace=False)
