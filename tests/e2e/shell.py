"""Running programs."""

import subprocess

from tests.e2e.debian import CACHE

LOGS = CACHE / "logs"


class CommandError(Exception):
    pass


def run(*command, stdin=None):
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=600)
    if result.returncode != 0:
        raise CommandError(f"{' '.join(map(str, command))}\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def start(name, *command):
    """Start a server. It ends with the process namespace."""
    with (LOGS / f"{name}.log").open("a") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def answer(*command):
    """The output, or None if the command fails."""
    try:
        return run(*command)
    except CommandError:
        return None
