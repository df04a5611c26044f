"""The keys of the config file and their defaults."""

from typing import Annotated, Any, Literal

import msgspec

from muster.model.job_kind import JobKind, in_force

# The scheduler's own, when it runs outside the cluster.
DEFAULT_NAMESPACE = "muster-system"

_YEAR = 365 * 24 * 3600
Seconds = Annotated[float, msgspec.Meta(gt=0, le=_YEAR)]
SecondsOrZero = Annotated[float, msgspec.Meta(ge=0, le=_YEAR)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=253)]


class Settings(msgspec.Struct, rename="camel", frozen=True, forbid_unknown_fields=True):
    """Base for a section of the config file, or a plugin's arguments. Unknown keys are refused."""


class QueueConfig(Settings, frozen=True):
    initial_backoff_seconds: Seconds = 1
    max_backoff_seconds: Seconds = 10
    flush_seconds: Seconds = 300

    def __post_init__(self) -> None:
        if self.max_backoff_seconds < self.initial_backoff_seconds:
            raise ValueError("maxBackoffSeconds is less than initialBackoffSeconds")


class PluginsConfig(Settings, frozen=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()
    weights: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1000)]] = {}
    args: dict[str, dict[str, Any]] = {}


class GangsConfig(Settings, frozen=True):
    commit_timeout_seconds: Seconds = 30
    max_size: Annotated[int, msgspec.Meta(ge=1)] = 10000
    reserve_after_seconds: SecondsOrZero = 60
    node_lost_seconds: SecondsOrZero = 300
    recovery_timeout_seconds: SecondsOrZero = 600
    start_timeout_seconds: Seconds | None = None
    suspect_node_seconds: SecondsOrZero = 3600
    max_reservations: Annotated[int, msgspec.Meta(ge=1, le=256)] = 8


class QuotasConfig(Settings, frozen=True):
    api_group: Literal["muster.dev", "kueue.x-k8s.io"] = "muster.dev"
    fair_sharing: bool = True
    require_queue: bool = False
    reclaim_timeout_seconds: SecondsOrZero = 300
    usage_half_life_seconds: Seconds = 604800


class DefragConfig(Settings, frozen=True):
    movable: Literal["OptIn", "Controlled", "Never"] = "OptIn"
    interval_seconds: Seconds = 60
    max_moves_per_minute: Annotated[int, msgspec.Meta(ge=0)] = 10


class ClientConfig(Settings, frozen=True):
    request_timeout_seconds: Seconds = 10
    watch_timeout_seconds: Annotated[int, msgspec.Meta(ge=1, le=3600)] = 20
    max_calls_in_flight: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 32


class LeaderElectionConfig(Settings, frozen=True):
    lease_duration_seconds: Annotated[int, msgspec.Meta(ge=1, le=3600)] = 15
    renew_deadline_seconds: Seconds = 10
    retry_seconds: Seconds = 2

    def __post_init__(self) -> None:
        if not self.lease_duration_seconds > self.renew_deadline_seconds > 1.2 * self.retry_seconds:
            raise ValueError("needs leaseDurationSeconds > renewDeadlineSeconds > 1.2 * retrySeconds")


class Config(Settings, frozen=True):
    api_version: Literal["muster.dev/v1alpha1"] = "muster.dev/v1alpha1"
    kind: Literal["Config"] = "Config"
    scheduler_names: Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)] = ("muster",)
    node_selector: dict[str, str] = {}
    queue: QueueConfig = QueueConfig()
    plugins: PluginsConfig = PluginsConfig()
    gangs: GangsConfig = GangsConfig()
    quotas: QuotasConfig = QuotasConfig()
    defrag: DefragConfig = DefragConfig()
    client: ClientConfig = ClientConfig()
    leader_election: LeaderElectionConfig = LeaderElectionConfig()
    job_kinds: tuple[JobKind, ...] = ()

    def __post_init__(self) -> None:
        identities = [each.identity for each in self.job_kinds]
        if twice := next((each for each in identities if identities.count(each) > 1), None):
            raise ValueError(f"jobKinds describes {twice[1]} twice")

    @property
    def job_kinds_in_force(self) -> tuple[JobKind, ...]:
        """The built-in kinds of job and the configured ones."""
        return in_force(self.job_kinds)
