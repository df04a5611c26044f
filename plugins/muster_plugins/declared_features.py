"""Keeps a pod off nodes whose kubelet does not declare a feature that its spec needs, and would fail it."""

from collections.abc import Iterator

from muster.framework import Node, Plugin, PodSpec, Reads, Rejection, Shape

Features = tuple[str, ...]


class DeclaredFeatures(Plugin[Features]):
    position = 145
    reads = Reads.NODE

    def demand(self, shape: Shape) -> Features | None:
        return tuple(_needed(shape.spec)) or None

    def check(self, demand: Features, node: Node) -> Rejection | None:
        lacking = [name for name in demand if name not in node.declared_features]
        return Rejection(f"node(s) didn't declare the feature {' or '.join(lacking)}") if lacking else None


def _needed(spec: PodSpec) -> Iterator[str]:
    restarts_all = bind_options = False
    for container in spec.containers + spec.init_containers:
        for rule in container.restart_policy_rules:
            restarts_all |= rule.action == "RestartAllContainers"
        for mount in container.volume_mounts:
            bind_options |= bool(mount.bind_mount_options)
    if restarts_all:
        yield "RestartAllContainersOnContainerExits"
    if spec.host_network and spec.host_users is False:
        yield "UserNamespacesHostNetworkSupport"
    if bind_options:
        yield "VolumeBindMountOptions"
