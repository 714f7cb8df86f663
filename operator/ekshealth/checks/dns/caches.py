"""Node-local DNS caches, known by their -localip flag and not by name or address."""

from dataclasses import dataclass

from ekshealth.checks.proposals import Body, template_patch
from ekshealth.checks.scan import Scan
from ekshealth.eks.resolvers import canonical
from ekshealth.observe.kinds import DAEMON_SETS
from ekshealth.observe.records.workloads import Workload


@dataclass(frozen=True)
class Cache:
    workload: Workload
    container: str
    field: str
    """args or command: the one that holds the flag."""
    words: tuple[str, ...]
    position: int
    """Of the word that ends with the addresses."""

    @property
    def written(self) -> str:
        return self.words[self.position].rpartition("=")[2]

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(filter(None, map(canonical, self.written.split(","))))

    def patch(self, *more: str) -> Body:
        """Sets the flag to what it holds now, followed by `more`."""
        words = list(self.words)
        words[self.position] = ",".join((words[self.position], *more))
        return template_patch(self.workload, {"spec": {"containers": [{"name": self.container, self.field: words}]}})


def cache_of(workload: Workload) -> Cache | None:
    for container in workload.pod_spec.containers:
        for field, words in (("args", container.args), ("command", container.command)):
            for index, word in enumerate(words):
                flag, joined, _ = word.partition("=")
                position = index if joined else index + 1
                if flag in ("-localip", "--localip") and position < len(words):
                    return Cache(workload, container.name, field, words, position)
    return None


def node_local_caches(scan: Scan) -> list[Cache]:
    return list(filter(None, map(cache_of, scan.all(DAEMON_SETS))))
