"""The command line, run in this process."""

from typer.testing import CliRunner

from ekshealth.cli import app


def invoke(*arguments, stdin=None, env=None):
    plain = {"COLUMNS": "80", "FORCE_COLOR": None, "NO_COLOR": None}
    return CliRunner().invoke(app, list(map(str, arguments)), stdin, env=plain | (env or {}), catch_exceptions=False)
