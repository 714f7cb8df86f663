"""The operator under faults. Each test ends as an undisturbed run would, or with a status that says why not."""

import json
import sys
import time
from collections import Counter

import pytest
import yaml

from ekshealth.api.crd import definition
from ekshealth.observe.kinds import MIRRORED
from ekshealth.report.events import MAX_NOTICES
from ekshealth.sandbox import manifests, podstatus, wait_until
from tests.support.drifts import AGENT, OREGON, agent_image, break_agent, stray
from tests.support.operator import USER, chart_rbac
from tests.support.relay import Relay

REPAIR = ("PATCH", "/daemonsets/aws-node")
REPORT = ("PATCH", "/ekshealths/cluster/status")


@pytest.fixture
def relay(box, operator):
    operator.install()
    with Relay(box) as between:
        yield between


def repairs_made(operator):
    return [write.name for write in operator.writes() if write.code == 200]


def results(status):
    return [record["result"] for record in status["repairHistory"]]


def statuses(status):
    return {condition["type"].removesuffix("Healthy"): condition["status"] for condition in status["conditions"]}


@pytest.mark.parametrize("moment", ["before the write", "after the write", "while verifying"])
def test_killed_in_the_middle_of_a_repair(box, operator, relay, moment):
    held_back = box.kubelets.not_ready(image=f"{box.registry}/{AGENT}")
    replica = operator.start({"repairs": {"maxPerHour": 1}}, env=relay.env)
    if moment != "while verifying":
        relay.once(*REPAIR, replica.kill, forward=moment == "after the write")
    break_agent(box)
    if moment == "while verifying":
        operator.wait(lambda status: results(status) == ["Applied"], "the repair")
        replica.kill()
    replica.process.wait(30)
    assert results(operator.status) == ["Applied" if moment == "while verifying" else "Pending"]

    operator.launch()
    operator.wait(lambda status: results(status) == ["Applied"], "the repair to be verified")
    assert operator.finding("WrongRegistry", state="Applied")
    held_back.remove()
    assert results(operator.healed()) == ["Succeeded"]
    break_agent(box)
    operator.finding("WrongRegistry", reason="BudgetSpent")
    assert repairs_made(operator) == ["aws-node"]


def test_the_target_is_changed_or_recreated_between_the_read_and_the_write(box, operator, relay):
    def retag():
        box.set_image("Deployment", "changed", "default", "app", f"{OREGON}/eks/tool:v2")

    def recreate():
        box.kube.delete("Deployment", "recreated")
        box.kube.apply(manifests.workload("Deployment", "recreated", image="registry.example/tool:v3"))

    relay.once("PATCH", "/deployments/changed", retag, before=True)
    relay.once("PATCH", "/deployments/recreated", recreate, before=True)
    box.kube.apply(stray("changed", replicas=0), stray("recreated", replicas=0))
    for name in ("changed", "recreated"):
        box.wait_for_rollout("Deployment", name)
    operator.start({"repairs": {"maxPerHour": 2}}, env=relay.env)
    status = operator.healed()
    images = [d["spec"]["template"]["spec"]["containers"][0]["image"] for d in box.kube.list("Deployment", "default")]
    assert images == [f"{box.registry}/eks/tool:v2", "registry.example/tool:v3"]
    assert results(status) == ["Succeeded"]
    assert repairs_made(operator) == ["changed"]
    assert {write.name for write in operator.writes() if write.code != 200} == {"changed", "recreated"}


def test_a_spec_that_changes_before_the_record_is_stored_stops_the_repair(box, operator, relay):
    operator.start(env=relay.env)
    operator.recheck()
    relay.once(*REPORT, lambda: operator.apply({"repairs": {"mode": "DryRun"}}), before=True)
    break_agent(box)
    operator.finding("WrongRegistry", reason="DryRun")
    assert operator.writes() == []


def test_a_rival_gets_three_writes_at_most_also_across_restarts(box, operator):
    operator.start()
    for round_number in (1, 2, 3):
        break_agent(box)
        operator.wait(
            lambda status, n=round_number: len(results(status)) == n and results(status)[0] != "Pending", "a repair"
        )
        if round_number == 2:
            operator.restart()
    break_agent(box)
    operator.finding("WrongRegistry", reason="Contested")
    replica = operator.restart()
    wait_until(lambda: replica.metric("ekshealth_findings", repair_reason="Contested"), "the latch after a restart")
    assert repairs_made(operator) == ["aws-node"] * 3
    assert results(operator.status) == ["Reverted"] * 3

    operator.recheck()
    operator.healed()
    assert agent_image(box).startswith(box.registry)


def test_a_repair_that_makes_things_worse_is_undone_once(box, operator):
    other_region = "151742754352.dkr.ecr.us-gov-east-1.amazonaws.com/eks/tool:v1"
    box.kubelets.fail_pull(podstatus.NOT_FOUND, image=f"{box.registry}/eks/tool:*")
    box.kube.apply(manifests.workload("DaemonSet", "tool", image=other_region))
    box.wait_for_rollout("DaemonSet", "tool")
    operator.start({"repairs": {"enable": ["RelocateWorkingImage"], "verifyTimeout": "3s"}})
    operator.wait(lambda status: status["repairHistory"][0]["undone"], "the undo")
    daemon_set = box.wait_for_rollout("DaemonSet", "tool")
    assert daemon_set["spec"]["template"]["spec"]["containers"][0]["image"] == other_region
    assert "down from 2" in operator.finding("WrongRegistry", state="Failed")["repair"]["message"]

    replica = operator.restart()
    wait_until(lambda: replica.metric("ekshealth_findings", repair_state="Failed"), "the latch after a restart")
    assert repairs_made(operator) == ["tool", "tool"]
    assert results(operator.status) == ["Failed"]
    assert [e["reason"] for e in operator.events("DaemonSet", "tool")] == [
        "RepairApplied",
        "RepairFailed",
        "RepairUndone",
    ]


def test_what_is_deleted_while_the_watch_is_down_leaves_no_ghost(box, operator, relay):
    box.kube.apply(stray("doomed"))
    operator.start({"repairs": {"mode": "DryRun"}, "interval": "1h"}, env=relay.env)
    operator.finding("WrongRegistry")
    operator.recheck()
    with relay.watches_expiring():
        box.kube.delete("Deployment", "doomed")
    operator.healed()
    box.kube.apply(stray("later"))
    assert operator.finding("WrongRegistry")["object"]["name"] == "later"


@pytest.mark.parametrize("seconds", [2, pytest.param(70, marks=pytest.mark.slow)])
def test_the_api_server_goes_away(box, operator, seconds):
    box.kube.apply(stray("doomed"))
    replica = operator.start({"repairs": {"mode": "DryRun"}, "interval": "1h"})
    operator.finding("WrongRegistry")
    box.stop_api_server()
    wait_until(lambda: replica.metric("ekshealth_condition", type="Ready", status="unknown")[0].value, "Unknown")
    time.sleep(seconds)
    assert replica.get("/healthz").status == 200
    assert [s.value for s in replica.metric("ekshealth_source_up", source="kubernetes:pods")] == [0]
    box.start_api_server()
    box.kube.delete("Deployment", "doomed")
    operator.healed(timeout=60)
    operator.apply({"interval": "1h"})
    break_agent(box)
    operator.wait(lambda status: results(status) == ["Succeeded"], "a repair", timeout=60)
    assert replica.process.poll() is None


def test_the_crd_and_the_resource_may_be_missing_or_made_again(box, operator):
    def remove_crd():
        box.kube.delete("CustomResourceDefinition", "ekshealths.ekshealth.io")
        wait_until(lambda: not box.kube.find("CustomResourceDefinition", "ekshealths.ekshealth.io"), "the CRD to go")

    def install_and_repair():
        box.kube.apply(definition())
        operator.apply({"interval": "1h", "repairs": {"mode": "DryRun"}})
        break_agent(box)
        operator.finding("WrongRegistry", reason="DryRun")
        operator.apply({"interval": "1h"})
        assert results(operator.healed()) == ["Succeeded"]

    remove_crd()
    operator.install(crd=False)
    replica = operator.launch()
    wait_until(lambda: "The CRD is not installed" in replica.log, "the operator to say so")
    assert replica.get("/readyz").status == 200
    install_and_repair()
    box.kube.delete("EKSHealth", "cluster")
    wait_until(lambda: not replica.metric("ekshealth_condition"), "the conditions to go")
    install_and_repair()
    remove_crd()
    install_and_repair()


@pytest.mark.parametrize("kind", ["tokenFile", "exec"])
def test_credentials_that_rotate(box, operator, relay, tmp_path, kind):
    token = tmp_path / "token"
    plugin = (
        "import json, sys; print(json.dumps({'apiVersion': 'client.authentication.k8s.io/v1beta1', "
        "'kind': 'ExecCredential', 'status': {'token': open(sys.argv[1]).read()}}))"
    )
    users = {
        "tokenFile": {"tokenFile": str(token)},
        "exec": {
            "exec": {
                "apiVersion": "client.authentication.k8s.io/v1beta1",
                "command": sys.executable,
                "args": ["-c", plugin, str(token)],
            }
        },
    }
    config = yaml.safe_load(relay.kubeconfig.read_text())
    config["users"][0]["user"] = users[kind]
    relay.kubeconfig.write_text(json.dumps(config))

    token.write_text(box.token_for("ekshealth", "ekshealth"))
    replica = operator.start({"interval": "1h"}, env=relay.env)
    operator.recheck()
    relay.revoke(token.read_text())
    wait_until(lambda: replica.metric("ekshealth_source_up", source="kubernetes:pods")[0].value == 0, "a refusal")
    token.write_text(box.token_for("ekshealth", "ekshealth"))
    break_agent(box)
    operator.wait(lambda status: results(status) == ["Succeeded"], "a repair with the new token")
    assert token.read_text() not in replica.log


# The families that have a check which reads the kind on a sound cluster.
READERS = {
    "pods": {"Images", "Identity", "DNS", "Addons"},
    "nodes": {"Images", "Identity", "DNS", "Nodes", "Addons"},
    "services": {"DNS"},
    "serviceaccounts": {"Identity"},
    "events": {"Images", "Addons"},
    "daemonsets": {"Images", "Identity", "DNS", "Nodes", "Addons"},
    "deployments": {"Images", "Identity", "DNS", "Addons"},
    "statefulsets": {"Images", "Identity", "DNS"},
    "cronjobs": {"Images", "Identity", "DNS"},
    "configmaps": {"DNS"},
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["deny", "throttle", "hang"])
def test_each_kind_that_fails_turns_only_its_readers_unknown(box, operator, relay, fault):
    assert {kind.plural for kind in MIRRORED} < READERS.keys()
    operator.start({"interval": "1h"}, env=relay.env)
    for plural, readers in READERS.items():
        with relay.failing(plural, fault):
            status = operator.recheck(timeout=60)
            unknown = {family for family, value in statuses(status).items() if value == "Unknown"}
            assert (plural, unknown) == (plural, {*readers, "Ready"})
            assert status["findings"] == []
        operator.recheck(timeout=60)
        operator.healed()
    assert operator.writes() == []


def test_nothing_is_repaired_while_pods_are_denied(box, operator):
    operator.install()
    [role] = [
        r
        for r in chart_rbac()
        if r["kind"] == "ClusterRole" and any("pods" in rule.get("resources", ()) for rule in r["rules"])
    ]
    rules = [
        rule | {"resources": [r for r in rule["resources"] if r != "pods"]}
        for rule in role["rules"]
        if "resources" in rule
    ]
    box.kube.apply(role | {"rules": [rule for rule in rules if rule["resources"]]})
    break_agent(box)
    replica = operator.start()
    assert "pods cannot be read" in operator.finding("WrongRegistry", state="Held")["repair"]["message"].lower()
    assert statuses(operator.status)["Addons"] == "Unknown"
    assert any("cannot list resource" in entry["reason"] for entry in operator.status["unchecked"])
    assert [s.value for s in replica.metric("ekshealth_source_up", source="kubernetes:pods")] == [0]
    assert operator.writes() == []
    box.kube.apply(role)
    assert results(operator.healed()) == ["Succeeded"]


def test_aws_that_hangs_does_not_stop_a_repair(box, operator):
    box.aws.hang("*")
    break_agent(box)
    operator.start({"cluster": {"name": "prod"}})
    operator.wait(lambda status: results(status) == ["Succeeded"], "the repair")
    operator.condition("NodesHealthy", "Unknown")
    assert statuses(operator.status)["Images"] == "True"


@pytest.mark.slow
def test_five_thousand_findings(box, operator):
    for batch in range(250):
        namespace = box.namespace(f"team-{batch}")
        box.kube.apply(*(stray(f"job-{n}", namespace, kind="CronJob") for n in range(20)))
    replica = operator.start()
    status = operator.wait(
        lambda status: results(status) == ["Succeeded"] * 10 and status, "the budget to be spent", 90
    )
    assert status["summary"]["warning"] == 4990
    assert len(box.kubectl("get", "--raw", "/apis/ekshealth.io/v1alpha1/ekshealths/cluster")) < 256 * 1024
    series = replica.metric("ekshealth_findings")
    assert len(series) <= 210
    assert sum(sample.value for sample in series) == 4990
    assert Counter(w.resource for w in box.audit.writes(USER))["events"] <= MAX_NOTICES + 4 * 10
    assert len(repairs_made(operator)) == 10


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
    assert repairs_made(operator) == ["aws-node"]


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
