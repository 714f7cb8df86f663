"""node-local-dns after the DNS Service's address changed.

With kube-proxy in IPVS mode the cache forwards to that address. In iptables mode it listens on it instead, which takes
both `bind` in its Corefile and -localip in its DaemonSet.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from ekshealth.api import REPAIR_ANNOTATION
from ekshealth.api.spec import Action
from ekshealth.api.status import Severity
from ekshealth.checks.dns.addresses import Addresses, Stale
from ekshealth.checks.dns.caches import Cache
from ekshealth.checks.dns.corefiles import KEY, invalid, loops, read_config_map, syntax_flaw
from ekshealth.checks.faults import Fault
from ekshealth.checks.owners import active_owner, at_the_source
from ekshealth.checks.proposals import Proposal
from ekshealth.checks.scan import Scan
from ekshealth.codes.dns import STALE_DNS_ADDRESS
from ekshealth.eks.addons import ADDON_NAMESPACE
from ekshealth.eks.corefile import Corefile, CorefileError, Forward, add_bind, parse, replace_forward
from ekshealth.eks.resolvers import CLUSTER_DOMAIN, DNS_PORT
from ekshealth.observe.records.cluster import ConfigMap
from ekshealth.observe.records.meta import Repairable
from ekshealth.text import listed

_NAME = "node-local-dns"
_ALL_LOCAL_IPS = "__PILLAR__LOCAL__DNS__"  # the pod fills it in from -localip


def node_local_dns(scan: Scan) -> Iterator[Fault]:
    addresses = Addresses(scan)
    stock = (one for one in addresses.caches if one.workload.name == _NAME)
    cache = next((one for one in stock if one.workload.namespace in (ADDON_NAMESPACE, "")), None)
    config_map = read_config_map(scan, _NAME) if cache else None
    if cache is None or config_map is None:
        return
    try:
        corefile = parse(config_map.data[KEY])
    except CorefileError as error:
        yield invalid(scan, config_map, [syntax_flaw(error)], cache.workload.ref, None)
        return
    installed = _Installed(addresses, cache, config_map, corefile)
    if flaws := list(loops(corefile, installed.bound)):
        yield invalid(scan, config_map, flaws, cache.workload.ref, None)
    elif addresses.current:
        yield from filter(None, (installed.stale_forward() or installed.stale_bind(), installed.stale_flag()))


@dataclass
class _Installed:
    addresses: Addresses
    cache: Cache
    config_map: ConfigMap
    corefile: Corefile

    @cached_property
    def _follows_flag(self) -> bool:
        return any(bind.token.text == _ALL_LOCAL_IPS for bind in self.corefile.binds)

    @cached_property
    def bound(self) -> list[str]:
        written = [str(bind.ip) for bind in self.corefile.binds if bind.ip]
        return list(dict.fromkeys([*written, *(self.cache.addresses if self._follows_flag else ())]))

    @cached_property
    def _upstreams(self) -> list[Forward]:
        return [forward for forward in self.corefile.forwards if forward.ip and forward.port == DNS_PORT]

    def _gets_cluster_names(self, forward: Forward) -> bool:
        """The block for `.` does not, if the cluster domain has a block of its own."""
        own_block = any(CLUSTER_DOMAIN in other.zones for other in self.corefile.forwards)
        return CLUSTER_DOMAIN in forward.zones if own_block else forward.serves(CLUSTER_DOMAIN)

    def stale_forward(self) -> Fault | None:
        judged = [(one, self.addresses.stale(str(one.ip), self._gets_cluster_names(one))) for one in self._upstreams]
        stale = {found.address: found for _, found in judged if found}
        if not stale:
            return None
        cut_off = any(found and self._gets_cluster_names(forward) for forward, found in judged)
        broken = cut_off and not stale.keys() <= self.addresses.bridges.keys()
        proposal = self._forward_proposal(stale)
        advice = "Forward to the current address."
        if proposal is None:
            advice = "Forward to a Service that leads to CoreDNS and that the cache does not bind: kube-dns-upstream."
        return Fault(
            STALE_DNS_ADDRESS,
            self.addresses.scan.severity(self.cache.workload) if broken else Severity.WARNING,
            self.config_map.ref,
            f"The cache forwards to {listed(stale)}, but {self.addresses.expected}.",
            hint=advice + self._at_the_source(self.config_map),
            evidence=tuple(f"line {one.token.line}: {found.address}: {found.reason}" for one, found in judged if found),
            proposal=proposal,
            breaks=(self.cache.workload.ref,) if broken else (),
        )

    def _forward_proposal(self, stale: dict[str, Stale]) -> Proposal | None:
        text, written = self.corefile.text, []
        for address in stale:
            successor = self.addresses.successor(address)
            if successor is None or successor in (*self.bound, *self.cache.addresses):
                return None
            text = replace_forward(text, address, successor)
            written.append(successor)
        if _repeats(parse(text)) > _repeats(self.corefile):
            return None
        doubt = next((one.doubt for one in stale.values() if one.doubt), None)
        return self._edit(text, f"forward {' '.join(stale)}", f"forward {' '.join(written)}", doubt)

    def _outgrown(self, listening: list[str]) -> tuple[Stale, str] | None:
        """A former address of the Service among `listening`, and the current one that it lacks."""
        # A single address is the cache's own, whatever it looks like.
        for address in listening if len(listening) > 1 else ():
            successor = self.addresses.successor(address)
            # Listening where it forwards to would make a loop.
            if successor is None or successor in listening or any(str(one.ip) == successor for one in self._upstreams):
                continue
            if stale := self.addresses.stale(address, for_cluster_domain=True, despite_caches=True):
                return stale, successor
        return None

    def stale_bind(self) -> Fault | None:
        """This edit goes first. Running pods cannot bind the new address, and so keep their old configuration.

        The other order would have new pods take the address over with nothing listening on it.
        """
        outgrown = None if self._follows_flag else self._outgrown(self.bound)
        if outgrown is None:
            return None
        stale, current = outgrown
        swallowed = current in self.cache.addresses
        consequence = "and -localip draws that address to the cache, where nothing listens" if swallowed else ""
        text = add_bind(self.corefile.text, stale.address, current)
        waiting = None if swallowed else self._flag_obstacle()
        return Fault(
            STALE_DNS_ADDRESS,
            self.addresses.scan.severity(self.cache.workload) if swallowed else Severity.WARNING,
            self.config_map.ref,
            f"The cache binds {stale.address}, but {self.addresses.expected}, "
            f"{consequence or 'so look-ups there bypass the cache'}.",
            hint=f"Add {current} to each bind line, and straight after that to -localip. Keep {stale.address}: "
            f"kubelets may still hand it out.{self._at_the_source(self.config_map)}",
            evidence=(f"{stale.address}: {stale.reason}",),
            proposal=self._edit(text, f"bind {stale.address}", f"bind {stale.address} {current}", stale.doubt, waiting),
        )

    def _flag_obstacle(self) -> str | None:
        """A pod whose Corefile binds an address that -localip lacks cannot start, so neither edit is made alone."""
        scan, workload = self.addresses.scan, self.cache.workload
        switch = workload.annotations.get(REPAIR_ANNOTATION)
        if self._outgrown(list(self.cache.addresses)) is None:
            return f"the -localip of {workload.ref} must get the address too, and does not match the bind lines"
        if switch == "disabled" or (switch != "enabled" and active_owner(workload)):
            return f"the -localip of {workload.ref} must change with it, and is not ekshealth's to change"
        recent = (one for one in scan.previous.repair_history if scan.now - one.time < timedelta(hours=1))
        if scan.spec.repairs.max_per_hour - sum(one.object.namespace == ADDON_NAMESPACE for one in recent) < 2:
            return f"the -localip of {workload.ref} must change with it, and the hour's budget has no room for both"
        return None

    def stale_flag(self) -> Fault | None:
        outgrown = self._outgrown(list(self.cache.addresses))
        if outgrown is None:
            return None
        stale, current = outgrown
        workload, written = self.cache.workload, self.cache.written
        listens = self._follows_flag or current in self.bound
        crashes = current in self.bound
        return Fault(
            STALE_DNS_ADDRESS,
            self.addresses.scan.severity(workload) if crashes else Severity.WARNING,
            workload.ref,
            f"-localip has {stale.address}, but {self.addresses.expected}."
            + (" The Corefile binds that address, so no new pod can start without it." if crashes else ""),
            hint=f"Add {current} to -localip, once the Corefile binds it. Keep {stale.address}: kubelets may still "
            f"hand it out.{self._at_the_source(workload)}",
            evidence=(f"{stale.address}: {stale.reason}",),
            proposal=Proposal(
                Action.REPLACE_DNS_ADDRESS,
                workload,
                self.cache.patch(current),
                before=f"-localip {written}",
                after=f"-localip {written},{current}",
                undo=self.cache.patch(),
                unverified=stale.doubt,
                waiting=None if listens else f"the Corefile in {self.config_map.ref} must bind {current} first",
            ),
            breaks=(workload.ref,) if crashes else (),
        )

    def _edit(self, text: str, before: str, after: str, doubt: str | None, waiting: str | None = None) -> Proposal:
        body = {"data": {KEY: text}}
        action = Action.REPLACE_DNS_ADDRESS
        return Proposal(action, self.config_map, body, before, after, unverified=doubt, waiting=waiting)

    def _at_the_source(self, record: Repairable) -> str:
        return at_the_source(self.addresses.scan, record, "the DNS server's address")


def _repeats(corefile: Corefile) -> int:
    """How many upstreams are named twice within a server block."""
    blocks = ([(one.ip, one.port, one.zones) for one in block.forwards if one.ip] for block in corefile.blocks)
    return sum(len(upstreams) - len(set(upstreams)) for upstreams in blocks)
