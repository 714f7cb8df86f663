"""This folder is on the PYTHONPATH of the tests' child processes, so they get the network guard too."""

import importlib.util
import os

_path = os.path.join(os.path.dirname(__file__), os.pardir, "network.py")  # noqa: PTH118, PTH120
_spec = importlib.util.spec_from_file_location("network_guard", _path)
_guard = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_guard)
_guard.install()
