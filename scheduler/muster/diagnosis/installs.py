"""The config that muster runs with, for commands that repeat its reasoning elsewhere."""

from collections.abc import Set
from importlib.metadata import entry_points

from msgspec.structs import replace

from muster.app import ENTRY_POINT_GROUP
from muster.diagnosis.lookup import Json, try_list
from muster.inputs import InputError
from muster.inputs.config import parse_config
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.model.calls import Call
from muster.model.config import Config, QuotasConfig
from muster.model.objects import Kind

_CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", dict)


class BrokenConfig(Exception):
    """The text is one line for the user."""


async def deployments(client: Client) -> list[Json] | None:
    """muster's own. None if the caller may not list them."""
    return await try_list(client, "apps/v1", "deployments", labelSelector="app.kubernetes.io/name=muster")


async def config_of(client: Client, deployment: Json) -> Config | None:
    """None if the caller may not read it. Raises `BrokenConfig`."""
    namespace = deployment["metadata"]["namespace"]
    for volume in deployment["spec"]["template"]["spec"].get("volumes", ()):
        if not (name := volume.get("configMap", {}).get("name")):
            continue
        reply = await client.send(Call("GET", _CONFIG_MAP, namespace, name))
        if reply.status == 403:
            return None
        if reply.status == 404:
            if volume["configMap"].get("optional"):
                continue
            raise BrokenConfig(f"the ConfigMap {namespace}/{name} is missing")
        if not reply.ok:
            raise KubeError(f"cannot read the ConfigMap {namespace}/{name}: {reply.message}")
        if text := reply.json().get("data", {}).get("config.yaml"):
            try:
                return parse_config(text, f"{namespace}/{name}")
            except InputError as error:
                raise BrokenConfig(f"the installed config is broken: {error}") from None
    return Config()


async def installed_config(
    client: Client, warnings: list[str], schedulers: Set[str] = frozenset()
) -> Config | None:
    """That of the install which answers to one of `schedulers`, or else of the first, if any can be read."""
    return config_for(await readable_configs(client, warnings), warnings, schedulers)


def config_for(configs: list[Config], warnings: list[str], schedulers: Set[str]) -> Config | None:
    if not configs:
        return None
    chosen, *others = [each for each in configs if schedulers & set(each.scheduler_names)] or configs
    if others:
        names = ", ".join(each.scheduler_names[0] for each in others)
        warnings.append(f"this is the view of {chosen.scheduler_names[0]}; for {names}, give --config")
    return _without_absent_plugins(chosen, warnings)


async def guess_config(client: Client) -> Config:
    """The defaults, but with Kueue's objects if only it has queues."""
    ours = await try_list(client, "muster.dev/v1alpha1", "clusterqueues")
    if not ours and await try_list(client, "kueue.x-k8s.io/v1beta2", "clusterqueues"):
        return Config(quotas=QuotasConfig(api_group="kueue.x-k8s.io"))
    return Config()


async def readable_configs(client: Client, warnings: list[str]) -> list[Config]:
    installs = await deployments(client)
    configs: list[Config | None] = []
    for each in installs or ():
        try:
            configs.append(await config_of(client, each))
        except BrokenConfig as error:
            warnings.append(f"{error}; it is not used")
    if installs is None or None in configs:
        warnings.append("you may not read the installed config; if it is not the default, give --config")
    return [config for config in configs if config]


def _without_absent_plugins(config: Config, warnings: list[str]) -> Config:
    """An install's own plugins need not be installed where a command runs."""
    plugins = config.plugins
    absent = {*plugins.enabled, *plugins.disabled} - entry_points(group=ENTRY_POINT_GROUP).names
    if missed := [name for name in plugins.enabled if name in absent]:
        warnings.append(f"these plugins are not installed here, so they are left out: {', '.join(missed)}")
    kept = replace(
        plugins,
        enabled=tuple(name for name in plugins.enabled if name not in absent),
        disabled=tuple(name for name in plugins.disabled if name not in absent),
        weights={name: weight for name, weight in plugins.weights.items() if name not in absent},
        args={name: args for name, args in plugins.args.items() if name not in absent},
    )
    return replace(config, plugins=kept)
