"""Furnish the namespaces that tests/e2e/run made, so that a kubelet can change nothing outside them."""

import os
from pathlib import Path

from tests.e2e.shell import run

WORK = Path("/run/e2e")
# Empty inside the namespaces, because containerd and the kubelet write there.
COVERED = ("/run", "/var/lib", "/var/log")
NODE_ADDRESS = "10.0.0.10"
# The kubelet sets these for the whole machine unless they already suit it.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def is_sealed():
    """A new network namespace has no route, and in a new process namespace we are the first process's child."""
    has_routes = len(Path("/proc/net/route").read_text().splitlines()) > 1
    return os.getppid() == 1 and not has_routes


def require_visible(*paths):
    for path in paths:
        for folder in COVERED:
            if Path(path).resolve().is_relative_to(folder):
                raise SystemExit(f"{path} must be outside {folder}, which is empty for the length of the run")


def furnish():
    run("mount", "--make-rprivate", "/")
    for folder in COVERED:
        run("mount", "-t", "tmpfs", "tmpfs", folder)
    WORK.mkdir()
    _shadow_sysctls()
    _freeze_cgroups()
    _add_network()


def _shadow_sysctls():
    for name, value in KUBELET_SYSCTLS.items():
        copy = WORK / name.replace("/", ".")
        copy.write_text(f"{value}\n")
        run("mount", "--bind", copy, f"/proc/sys/{name}")


def _freeze_cgroups():
    """Containers stay in the caller's cgroups, so resource limits are not enforced."""
    root = Path("/sys/fs/cgroup")
    if (root / "unified").is_mount():  # crun refuses a mix of both versions
        run("umount", root / "unified")
    for tree in (root, *root.iterdir()):
        if tree.is_mount():
            run("mount", "-o", "remount,bind,ro", tree)


def _add_network():
    """A bridge with no ports. The default route to it lets the node address Services, and leads nowhere."""
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "node0", "up", "type", "bridge")
    run("ip", "address", "add", f"{NODE_ADDRESS}/24", "dev", "node0")
    run("ip", "route", "add", "default", "dev", "node0")
