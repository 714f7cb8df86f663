import pytest

from ekshealth.api.resource import EKSHealth
from ekshealth.checks.dns.servers import COREDNS
from ekshealth.observe.kube.lookups import AccountMay
from ekshealth.observe.questions import Unread, Why
from ekshealth.repair.assessment import assess
from ekshealth.sandbox.manifests import COREFILE
from tests.support.dns import DNSWorld
from tests.support.world import containers_of, ecr

OLD, NEW, LOCAL = "10.100.0.10", "172.20.0.10", "169.254.20.10"


def with_corefile(text, **state):
    world = DNSWorld(**state)
    world.corefile["data"]["Corefile"] = text
    return world


def cached(bind, forward="__PILLAR__CLUSTER__DNS__", localip=None, rest="__PILLAR__UPSTREAM__SERVERS__"):
    world = DNSWorld()
    world.daemon_set = world.cache(localip or bind.replace(" ", ","))
    world.text = (
        f"# was {OLD}\r\ncluster.local:53 {{\n\tbind {bind}\n\tforward . {forward} {{\n\t\tforce_tcp\n\t}}\n}}\n"
        f".:53 {{\n  bind {bind}\n  forward . {rest}\n}}"
    )
    world.cache_config = world.config_map("node-local-dns", world.text)
    return world


def test_r37_a_corefile_without_ready_explains_the_outage():
    [fault] = with_corefile(COREFILE.replace("    ready\n", ""), ready=False).found()
    assert (fault.code.name, fault.severity, fault.proposal) == ("CorefileInvalid", "Critical", None)
    assert "`ready`" in fault.hint and fault.effects == (f"CoreDNSUnavailable: {COREDNS}",)


def test_ready_is_not_needed_by_a_probe_of_health():
    world = with_corefile(COREFILE.replace("    ready\n", ""))
    containers_of(world.coredns)["coredns"]["readinessProbe"]["httpGet"] = {"path": "/health", "port": 8080}
    assert world.found() == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (COREFILE.replace("/etc/resolv.conf", NEW), f"forwards to {NEW} on line 12"),
        (COREFILE.replace("/etc/resolv.conf", "127.0.0.1:53"), "forwards to 127.0.0.1"),
        (COREFILE + f"corp.example {{\n forward . dns://{NEW}\n}}\n", f"forwards to {NEW}"),
        (COREFILE.replace("ready", "ready :9191"), "serves ready on port 9191"),
        (COREFILE.rstrip("}\n"), "does not parse (line"),
    ],
)
def test_invalid_corefiles(text, said):
    world = with_corefile(text)
    [fault] = world.found()
    assert fault.code.name == "CorefileInvalid" and said in fault.message


@pytest.mark.parametrize(
    "text",
    [
        COREFILE.replace("/etc/resolv.conf", OLD),
        COREFILE.replace("/etc/resolv.conf", "127.0.0.1:5301") + ".:5301 {\n forward . 192.0.2.1\n}\n",
        COREFILE.replace("ready", "import /etc/coredns/extra/*"),
        COREFILE.replace("ready", "ready 0.0.0.0:8181"),
        COREFILE + f"old.example {{\n rewrite name suffix old.example cluster.local\n forward . {NEW}\n}}\n",
    ],
)
def test_unusual_corefiles_that_work(text):
    assert with_corefile(text).found() == []


def test_a_corefile_alone_among_manifests_is_still_parsed():
    world = with_corefile(".:53 {\n")
    world.documents = [world.corefile]
    assert [fault.code.name for fault in world.found(complete=False)] == ["CorefileInvalid"]


def test_coredns_forwarding_to_a_former_address_is_not_made_a_loop():
    [fault] = with_corefile(COREFILE.replace("/etc/resolv.conf", OLD)).found({"dns": {"stale": [OLD]}})
    assert (fault.code.name, fault.proposal) == ("StaleDNSAddress", None)


def test_r38_an_image_ahead_of_its_role():
    world = DNSWorld(ready=False)
    world.answers[AccountMay] = lambda question: question.resource != "endpointslices"
    [fault] = world.found()
    assert (fault.code.name, fault.severity, fault.proposal) == ("CoreDNSPermissionDenied", "Critical", None)
    assert fault.effects and "clusterrole system:coredns" in fault.hint
    containers_of(world.coredns)["coredns"]["image"] = "registry.example/coredns:v1.7.0-eksbuild.1"
    assert [fault.code.name for fault in world.found()] == ["CoreDNSUnavailable"]


@pytest.mark.parametrize("ready", [True, False])
def test_a_denied_review_matters_only_while_pods_are_unready(ready):
    world = DNSWorld(ready=ready)
    world.answers[AccountMay] = Unread("kubernetes:subjectaccessreviews", "HTTP 403")
    assert (Why.FAILING in {gap.why for gap in world.gaps()}) != ready


def test_r42_kube_proxy_and_coredns_are_not_rolled_together():
    world = DNSWorld()
    proxy = world.workload("DaemonSet", "kube-proxy", "kube-system")
    for document in (proxy, *world.run(proxy, "a", "b"), world.coredns, *world.coredns_pods):
        [container] = containers_of(document).values()
        container["image"] = f"{ecr('013241004608', 'us-gov-west-1')}/eks/addon:v1.34.0"
    verdicts = assess(world.snapshot(), EKSHealth()).plan.verdicts
    states = {target.name: verdict.reason or verdict.state for (_, target), verdict in verdicts.items()}
    assert states == {"kube-proxy": "Planned", "coredns": "Waiting"}


@pytest.mark.parametrize(
    "world",
    [
        lambda: cached(f"{LOCAL} {NEW}"),
        lambda: cached(LOCAL, forward=NEW),
        lambda: cached(f"{LOCAL} {OLD} {NEW}"),
        lambda: cached(LOCAL, forward=NEW, rest=OLD),
        lambda: cached(OLD, forward=NEW),
        lambda: cached(f"{LOCAL} {OLD}", forward=NEW),
        lambda: cached("__PILLAR__LOCAL__DNS__ __PILLAR__DNS__SERVER__", localip=f"{LOCAL},{NEW}"),
    ],
)
def test_n04_sound_caches_in_both_modes(world):
    assert world().found() == []


def test_ipvs_mode_forward_is_swapped_and_every_other_byte_kept():
    world = cached(LOCAL, forward=OLD)
    [fault] = world.found()
    assert (fault.code.name, fault.severity, fault.object.kind) == ("StaleDNSAddress", "Critical", "ConfigMap")
    assert fault.proposal.body == {"data": {"Corefile": world.text.replace(f". {OLD}", f". {NEW}")}}


@pytest.mark.parametrize(("bind", "forward"), [(f"{LOCAL} {NEW}", OLD), (LOCAL, f"{OLD} {NEW}")])
def test_a_forward_is_not_swapped_into_a_loop_or_a_duplicate(bind, forward):
    [fault] = cached(bind, forward).found()
    assert (fault.code.name, fault.proposal) == ("StaleDNSAddress", None)


def test_a_cache_that_forwards_to_itself():
    [fault] = cached(f"{LOCAL} {NEW}", forward=NEW).found()
    assert (fault.code.name, fault.object.name) == ("CorefileInvalid", "node-local-dns")


def test_iptables_mode_adds_the_address_to_bind_and_only_then_to_the_flag():
    world = cached(f"{LOCAL} {OLD}")
    binding, flag = world.found()
    assert (binding.severity, binding.proposal.waiting) == ("Warning", None) and "first" in flag.proposal.waiting
    assert binding.proposal.body["data"]["Corefile"] == world.text.replace(f"{LOCAL} {OLD}", f"{LOCAL} {OLD} {NEW}")
    world.cache_config |= binding.proposal.body
    [flag] = world.found()
    [container] = flag.proposal.body["spec"]["template"]["spec"]["containers"]
    assert (flag.severity, flag.proposal.waiting) == ("Critical", None)
    assert container == {"name": "node-cache", "args": ["-localip", f"{LOCAL},{OLD},{NEW}", "-conf", "/etc/Corefile"]}
    containers_of(world.daemon_set)["node-cache"] |= container
    assert world.found() == []


@pytest.mark.parametrize(
    "marks", [{"annotations": {"ekshealth.io/repair": "disabled"}}, {"labels": {"argocd.argoproj.io/instance": "dns"}}]
)
def test_bind_is_not_edited_when_the_flag_could_not_follow(marks):
    world = cached(f"{LOCAL} {OLD}")
    world.daemon_set["metadata"] |= marks
    assert all(fault.proposal.waiting for fault in world.found()) and len(world.found()) == 2


def test_bind_is_not_edited_with_the_last_repair_of_the_budget():
    world = cached(f"{LOCAL} {OLD}")
    assert "budget" in world.found({"repairs": {"maxPerHour": 1}})[0].proposal.waiting
    assert world.found({"repairs": {"maxPerHour": 2}})[0].proposal.waiting is None


def test_a_corefile_that_follows_the_flag_needs_only_the_flag_in_any_spelling():
    world = cached("__PILLAR__LOCAL__DNS__", localip="unused")
    containers_of(world.daemon_set)["node-cache"] |= {
        "args": [],
        "command": ["/node-cache", f"--localip={LOCAL},{OLD}"],
    }
    [fault] = world.found()
    [container] = fault.proposal.body["spec"]["template"]["spec"]["containers"]
    assert (container["command"][1], fault.proposal.waiting) == (f"--localip={LOCAL},{OLD},{NEW}", None)
