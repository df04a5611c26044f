"""`muster routing`."""

from pathlib import Path

import click

from muster.cli._config import given_config
from muster.cli._output import BadInput
from muster.model.config import DEFAULT_NAMESPACE

_NAME = "muster-configured-kinds"


@click.command("routing")
@click.option(
    "--config", "config_file", required=True, type=click.Path(path_type=Path), help="With jobKinds."
)
@click.option("-n", "--namespace", default=DEFAULT_NAMESPACE, show_default=True, help="Where muster runs.")
@click.option("--no-suspend", is_flag=True, help="Leave out the policy that suspends new jobs.")
@click.option(
    "--policy-version",
    type=click.Choice(["v1", "v1beta1"]),
    default="v1",
    show_default=True,
    help="That policy's API version. Kubernetes 1.34 and 1.35 have only v1beta1.",
)
def command(config_file: Path, namespace: str, no_suspend: bool, policy_version: str) -> None:
    """Print what a config's jobKinds need, for `kubectl apply -f -`.

    That is muster's rights on them, a policy that lets only muster admit them, and one that suspends
    those with a queue label in a managed namespace. The install has all of this for the built-in kinds.
    """
    import yaml

    from muster.migration import job_kinds
    from muster.model.job_kind import in_force

    with given_config(config_file) as config:
        assert config is not None
        if not (kinds := [each for each in config.job_kinds if not each.disabled]):
            raise BadInput(f"{config_file} has no jobKinds")
    objects = [*job_kinds.role(kinds, _NAME, namespace), *job_kinds.guard(kinds, _NAME, namespace)]
    if not no_suspend:
        objects += job_kinds.routing(kinds, in_force(config.job_kinds), _NAME, namespace, policy_version)
    click.echo(yaml.safe_dump_all(objects, sort_keys=False, width=110), nl=False)
