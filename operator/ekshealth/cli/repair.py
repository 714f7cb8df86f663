"""`ekshealth repair`."""

from typing import Annotated

import typer

from ekshealth.cli import options


def repair(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    override_owners: Annotated[
        bool, typer.Option("--override-owners", help="Also change what Argo CD, Flux or a controller owns.")
    ] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    region: options.Region = None,
    cluster_name: options.ClusterName = None,
    profile: options.Profile = None,
    no_aws: options.NoAws = False,
    spec: options.SpecFile = None,
    ignore_suspend: options.IgnoreSuspend = False,
) -> None:
    """Show the safe repairs, ask, make and verify them."""
    options.log_briefly()

    from ekshealth.cli.dialogue import Dialogue
    from ekshealth.cli.live import Session
    from ekshealth.cli.settings import Settings

    settings = Settings.from_flags(spec, cluster_name, region, ignore_suspend)
    session = Session(options.connect(kubeconfig, context, profile), settings, use_aws=not no_aws)
    raise typer.Exit(Dialogue(session, yes=yes, override_owners=override_owners).hold())
