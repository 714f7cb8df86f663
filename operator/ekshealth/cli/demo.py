"""`ekshealth demo`."""

import signal
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from ekshealth.cli.options import ExitCode, new_page, stop

_SANDBOX_EXTRA = ("moto", "rattler", "flask", "flask_cors", "cryptography")


def demo(keep: Annotated[bool, typer.Option("--keep", help="Stay up afterwards, until Ctrl-C.")] = False) -> None:
    """Break a local sandbox cluster, and watch the operator heal it.

    It needs no root, Docker or AWS account, and never reads your kubeconfig or AWS credentials.
    """
    if missing := next((module for module in _SANDBOX_EXTRA if not find_spec(module)), None):
        stop(f"the demo needs {missing}. Install the sandbox extra: in a checkout, pip install '.[sandbox]'")

    from ekshealth.demo import story
    from ekshealth.sandbox import NoBuildError, SandboxError

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        try:
            story.tell(new_page, keep)
        except NoBuildError as error:
            story.tell_without_a_cluster(new_page, str(error))
    except (SandboxError, TimeoutError) as error:
        stop(f"the demo failed: {error}", ExitCode.FAULT)
