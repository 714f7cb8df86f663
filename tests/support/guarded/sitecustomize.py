"""This folder is on the PYTHONPATH of the tests' child processes, so they get the network guard too."""

import importlib.util
import os
import sys

_path = os.path.join(os.path.dirname(__file__), os.pardir, "network.py")  # noqa: PTH118, PTH120
# Under its usual name, so that a pytest worker, which is a child too, has one guard and one kind of error.
_spec = importlib.util.spec_from_file_location("tests.support.network", _path)
_guard = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_guard)
_guard.install()
