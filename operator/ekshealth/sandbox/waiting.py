"""Bounded waiting."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(predicate: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """Return the predicate's first truthy value, or raise TimeoutError with the last thing seen.

    A missing key, index or Kubernetes object, or a failed assertion, counts as "not yet".
    """
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        error = None
        try:
            if value := predicate():
                return value
        except (LookupError, AssertionError) as caught:
            error = caught
        if time.monotonic() >= deadline:
            seen = f"{type(error).__name__}: {error}" if error else repr(value)
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {seen}") from error
        time.sleep(pause)
        pause = min(pause * 1.3, 0.2)
