"""What the commands that read a cluster share: kubectl's options, and a way to run against it."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import click

from muster.cli._output import BadInput
from muster.inputs import printable

if TYPE_CHECKING:
    from muster.kube.client import Client

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Cluster:
    """The options as given. `namespace` is None without -n."""

    kubeconfig: str | None = None
    context: str | None = None
    namespace: str | None = None

    def run(self, work: Callable[["Client", str], Awaitable[T]]) -> T:
        """Awaits `work(client, namespace)`. The namespace is -n, or the context's, or `default`."""
        import asyncio

        from muster.kube.errors import CredentialsError, KubeError
        from muster.kube.reading import connect

        async def main() -> T:
            async with connect(self.kubeconfig, self.context) as client:
                return await work(client, self.namespace or client.credentials.login.namespace or "default")

        try:
            return asyncio.run(main())
        except CredentialsError as error:
            raise BadInput(error) from None
        except KubeError as error:
            raise click.ClickException(printable(str(error))) from None


def cluster_options(namespace_help: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Adds --kubeconfig, --context and -n, and passes them to the command as `cluster`."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @click.option("--kubeconfig", metavar="PATH", help="Defaults to $KUBECONFIG, then ~/.kube/config.")
        @click.option("--context", metavar="NAME", help="The kubeconfig context to use.")
        @click.option("-n", "--namespace", metavar="NAME", help=namespace_help)
        @functools.wraps(function)
        def command(
            *args: Any, kubeconfig: str | None, context: str | None, namespace: str | None, **rest: Any
        ) -> T:
            return function(*args, cluster=Cluster(kubeconfig, context, namespace), **rest)

        return command

    return decorate
