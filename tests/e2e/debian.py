"""Programs from Debian's packages."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ekshealth.sandbox.programs import cache_directory

CACHE = cache_directory() / "e2e"


def install(packages):
    """Install what is missing. Takes a package's name for each command."""
    missing = [package for command, package in packages.items() if not shutil.which(command)]
    if missing:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "install", "-qq", "--no-install-recommends", *missing], check=True, env=environment)


def unpack(package):
    """The package's files, in the cache. Installing a server would start it, or replace the machine's own."""
    target = CACHE / "debian" / package
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            _download(package, scratch)
            subprocess.run(["dpkg-deb", "--extract", next(Path(scratch).glob("*.deb")), f"{scratch}/files"], check=True)
            Path(scratch, "files").rename(target)
    return target


def _download(package, folder):
    command = ["apt-get", "download", "-qq", package]
    first = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if first.returncode == 0:
        return
    if os.geteuid() != 0:
        raise RuntimeError(f"cannot download {package}; try 'sudo apt-get update': {first.stderr}")
    subprocess.run(["apt-get", "update", "-qq"], check=True)
    subprocess.run(command, cwd=folder, check=True)
