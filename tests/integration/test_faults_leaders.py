"""Two replicas with --leader-elect."""

import time

import pytest

from ekshealth.sandbox import wait_until
from tests.support.drifts import agent_image, break_agent
from tests.support.operator import USER, results


def leader_among(*replicas):
    def one_leader():
        [leader] = [replica for replica in replicas if replica.metric("ekshealth_condition")] or [None]
        return leader

    return wait_until(one_leader, "a leader", 20)


def test_a_leader_that_is_stopped_hands_over_at_once(box, operator):
    first = operator.start({}, "--leader-elect")
    second = operator.launch("--leader-elect")
    wait_until(lambda: "Standing by" in second.log, "the standby")
    assert second.get("/readyz").status == 200
    break_agent(box)
    operator.wait(lambda status: results(status) == ["Succeeded"], "the repair")
    assert leader_among(first, second) is first
    assert "RepairApplied" not in second.log
    first.process.terminate()
    assert first.process.wait(10) == 0
    assert leader_among(second) is second
    assert operator.repaired() == ["aws-node"]


@pytest.mark.slow
def test_a_standby_takes_over_within_twenty_seconds_of_a_kill(box, operator):
    first = operator.start({}, "--leader-elect")
    second = operator.launch("--leader-elect")
    wait_until(lambda: "Standing by" in second.log, "the standby")
    first.kill()
    break_agent(box)
    wait_until(lambda: agent_image(box).startswith(box.registry), "the standby's repair", timeout=20)
    assert results(operator.healed()) == ["Succeeded"]


@pytest.mark.slow
def test_a_leader_that_cannot_renew_its_lease_stops_writing(box, operator, relay):
    replica = operator.start({"interval": "1s"}, "--leader-elect", env=relay.env)
    with relay.failing("leases", "hang"):
        wait_until(lambda: "no longer leads" in replica.log, "the lease to lapse")
        box.audit.clear()
        break_agent(box)
        time.sleep(3)
        assert box.audit.writes(USER) == []
        assert replica.metric("ekshealth_condition") == []
    operator.wait(lambda status: results(status) == ["Succeeded"], "the repair, once it leads again")
