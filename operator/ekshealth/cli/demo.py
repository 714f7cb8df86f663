"""`ekshealth demo`."""

import signal
import sys
from typing import Annotated

import typer

from ekshealth.cli.options import ExitCode, new_page, stop


def demo(keep: Annotated[bool, typer.Option("--keep", help="Stay up afterwards, until Ctrl-C.")] = False) -> None:
    """Break a local sandbox cluster, and watch the operator heal it.

    It needs no root, Docker or AWS account, and never reads your kubeconfig or AWS credentials.
    """
    try:
        from ekshealth.demo import story
        from ekshealth.sandbox import NoBuildError, SandboxError
    except ModuleNotFoundError as error:
        stop(f"the demo needs {error.name}. Install the sandbox extra: in a checkout, pip install '.[sandbox]'")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        try:
            story.tell(new_page, keep)
        except NoBuildError as error:
            story.tell_without_a_cluster(new_page, str(error))
    except (SandboxError, TimeoutError) as error:
        stop(f"the demo failed: {error}", ExitCode.FAULT)
