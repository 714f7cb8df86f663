"""The command line. Each command imports what is heavy only when it runs, so that --help answers at once."""

import typer

from ekshealth.cli.run import run

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def ekshealth() -> None:
    """Find, explain and repair drift in Amazon EKS clusters."""


@app.command()
def crd() -> None:
    """Print the EKSHealth CustomResourceDefinition."""
    from ekshealth.api.crd import as_yaml

    print(as_yaml(), end="")


app.command()(run)


def main() -> None:
    app(prog_name="ekshealth")
