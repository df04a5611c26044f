"""`muster doctor`: whether this cluster can run muster, and which of its features it supports."""

import asyncio
import importlib
import re
from typing import Literal, NamedTuple

import msgspec

from muster.diagnosis.installs import BrokenConfig, config_of, deployments, guess_config
from muster.diagnosis.job_kinds import faults
from muster.diagnosis.lookup import Json, try_list
from muster.diagnosis.slips import Slips
from muster.diagnosis.suspect_nodes import suspect_nodes
from muster.kube.client import Client
from muster.kube.discovery import Discovery
from muster.kube.errors import KubeError
from muster.migration.job_kinds import rights
from muster.model.calls import Call
from muster.model.config import Config
from muster.model.job_kind import in_force
from muster.model.kinds import POD
from muster.model.objects import Kind
from muster.model.selectors import LabelSelector
from muster.sandbox.bundled import bundled

OLDEST_MINOR = 32
NEWEST_TESTED_MINOR = 34
_MOST_SLIPS = 20
_ADMISSION = "admissionregistration.k8s.io"
_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", dict)
_REVIEW = Kind(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", dict, namespaced=False
)
# Roles that an install may do without, and what is lost with each.
_OPTIONAL_ROLES = {
    "muster-pod-creator": "Workloads and image retention",
    "muster-provisioning": "ProvisioningRequests",
}
_OPTIONAL_APIS = {
    "device claims": ("resourceclaims", "resource.k8s.io/v1"),
    "routing policy": ("mutatingadmissionpolicies", f"{_ADMISSION}/v1", f"{_ADMISSION}/v1beta1"),
    "coscheduling groups": ("podgroups", "scheduling.x-k8s.io/v1alpha1"),
    "Volcano groups": ("podgroups", "scheduling.volcano.sh/v1beta1"),
    "Kueue's queues": ("clusterqueues", "kueue.x-k8s.io/v1beta2"),
    "ProvisioningRequests": ("provisioningrequests", "autoscaling.x-k8s.io/v1"),
}


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "absent", "warning", "failed"]
    detail: str


class Doctor:
    def __init__(self, client: Client, namespace: str, config: Config | None = None) -> None:
        """Dry runs are made in `namespace`. Without `config`, the installs' own are checked."""
        self._client = client
        self._namespace = namespace
        self._discovery = Discovery(client)
        self._config = config
        self._job_kinds = list(config.job_kinds if config else ())
        self._configs: list[Config] = []
        # Each install's namespace and first scheduler name.
        self._installs: list[tuple[str, str]] = []

    async def examine(self) -> list[Finding]:
        reply, _ = await self._client.get("/version")
        if not reply.ok:
            raise KubeError(f"cannot reach the API server: {reply.message}")
        version = reply.json()
        minor = int(re.sub(r"\D.*", "", version["minor"]) or 0)
        await self._discovery.check()
        installs = await deployments(self._client) or []
        home = installs[0]["metadata"]["namespace"] if installs else "muster-system"
        has_account = (await self._client.send(Call("GET", _ACCOUNT, home, "muster"))).status != 404
        return [
            _version(version["gitVersion"], minor),
            self._crds(),
            *(
                [await self._scheduler(each) for each in installs]
                or [Finding("scheduler", "warning", "no Deployment of muster is to be seen")]
            ),
            *await self._permissions(home, installed=bool(installs) or has_account),
            *await self._operators(home, has_account=has_account),
            await self._suspect_nodes(home),
            await self._policies(),
            await self._native_gangs(),
            await self._resizing(),
            *(self._optional(check, *api) for check, api in _OPTIONAL_APIS.items()),
            self._cel(),
            await self._kueue(),
            *await self._slips(),
        ]

    async def _slips(self) -> list[Finding]:
        configs = [self._config] if self._config else self._configs or [await guess_config(self._client)]
        findings = []
        for check in await Slips(self._client, self._discovery, configs, self._namespace).checks():
            details = check.slips[:_MOST_SLIPS]
            if more := len(check.slips) - len(details):
                details.append(f"and {more} more")
            if check.unread:
                details.append(f"not all was checked, as you may not list all {', '.join(check.unread)}")
            found = [Finding(check.name, "warning", detail) for detail in details]
            findings += found or [Finding(check.name, "ok", check.sound)]
        return findings

    async def _scheduler(self, deployment: Json) -> Finding:
        metadata, ready = deployment["metadata"], deployment.get("status", {}).get("readyReplicas", 0)
        try:
            config = await config_of(self._client, deployment)
        except BrokenConfig as error:
            return Finding("scheduler", "failed", str(error))
        self._configs += [config] if config else []
        self._job_kinds += config.job_kinds if config and not self._config else ()
        self._installs.append((metadata["namespace"], (config or Config()).scheduler_names[0]))
        name = f"{metadata['namespace']}/{metadata['name']}"
        detail = f"{name} has {ready} of {deployment['spec']['replicas']} replicas ready"
        return Finding("scheduler", "ok" if ready else "failed", detail)

    async def _suspect_nodes(self, home: str) -> Finding:
        given = [(home, (self._config or Config()).scheduler_names[0])]
        found = await suspect_nodes(self._client, given if self._config else self._installs or given)
        if found is None:
            return Finding("suspect nodes", "warning", "you may not read muster's Leases")
        if not found:
            return Finding("suspect nodes", "ok", "no node has lately failed a gang's member")
        more = f"; and {len(found) - 8} more" if len(found) > 8 else ""
        return Finding("suspect nodes", "warning", f"tried last: {'; '.join(found[:8])}{more}")

    def _serves(self, plural: str, *versions: str) -> list[str]:
        return [version for version in versions if self._discovery.serves(Kind(version, "", plural, dict))]

    def _optional(self, check: str, plural: str, *versions: str) -> Finding:
        served = self._serves(plural, *versions)
        return Finding(
            check,
            "ok" if served else "absent",
            f"{plural} of {(served or versions)[0]} are {'' if served else 'not '}served",
        )

    def _cel(self) -> Finding:
        try:
            importlib.import_module("cel_expr_python.cel")
        except ImportError:
            detail = (
                "this install lacks cel-expr-python, so its `run`, `simulate` and `explain` cannot judge "
                "device claims with selectors. Install muster-scheduler[cel]; the container image has it"
            )
            needed = self._serves(*_OPTIONAL_APIS["device claims"])
            return Finding("CEL library", "warning" if needed else "absent", detail)
        return Finding("CEL library", "ok", "this install can evaluate device selectors")

    def _crds(self) -> Finding:
        plurals = [crd["spec"]["names"]["plural"] for crd in bundled("crds")]
        if missing := [plural for plural in plurals if not self._serves(plural, "muster.dev/v1alpha1")]:
            return Finding(
                "CRDs",
                "failed",
                f"missing: {', '.join(missing)}. Run kubectl apply --server-side -k manifests/crds",
            )
        return Finding("CRDs", "ok", f"all {len(plurals)} are served")

    async def _permissions(self, home: str, *, installed: bool) -> list[Finding]:
        account = f"system:serviceaccount:{home}:muster"
        if not installed:
            detail = f"there is no ServiceAccount {home}/muster. `muster run --kubeconfig` needs none"
            return [Finding("permissions", "warning", detail)]
        manifests = bundled("rbac")
        bound = {each["roleRef"]["name"] for each in manifests if "roleRef" in each}
        roles = [each for each in manifests if "rules" in each and each["metadata"]["name"] in bound]
        findings, missing = [], []
        for role in roles:
            name, scope = role["metadata"]["name"], home if role["kind"] == "Role" else ""
            wanted = [
                (v, g, r)
                for rule in role["rules"]
                for g in rule["apiGroups"]
                for r in rule["resources"]
                for v in rule["verbs"]
            ]
            if (denied := await self._denied(account, scope, wanted)) is None:
                return [Finding("permissions", "warning", f"you may not ask what {account} is allowed to do")]
            if name in _OPTIONAL_ROLES:
                detail = f"{_OPTIONAL_ROLES[name]} {'cannot' if denied else 'can'} be used"
                findings.append(Finding(f"role {name}", "absent" if denied else "ok", detail))
            else:
                missing += denied
        if missing:
            more = f" and {len(missing) - 8} more" if len(missing) > 8 else ""
            return [
                Finding("permissions", "failed", f"{account} may not {', '.join(missing[:8])}{more}"),
                *findings,
            ]
        return [Finding("permissions", "ok", f"{account} has all that it needs"), *findings]

    async def _operators(self, home: str, *, has_account: bool) -> list[Finding]:
        account = f"system:serviceaccount:{home}:muster"
        findings, absent = [], []
        for each in in_force(self._job_kinds):
            kind, check = each.watched, f"kind {each.kind}"
            if not self._discovery.serves(kind):
                if each in self._job_kinds:
                    detail = (
                        f"{kind.plural} of {kind.api_version} are not served: install the CRD, or correct"
                    )
                    findings.append(Finding(check, "warning", f"{detail} apiVersion or plural"))
                else:
                    absent.append(each.kind)
                continue
            try:
                problems = await faults(self._client, each)
            except ValueError as error:
                problems = [str(error)]
            if has_account and (denied := await self._denied(account, "", list(rights([each])))):
                problems.append(f"{account} may not {', '.join(denied)}: see `muster routing`")
            findings.append(
                Finding(check, "failed" if problems else "ok", "; ".join(problems) or "it can be queued")
            )
        return [*findings, *([Finding("other kinds", "absent", ", ".join(absent))] if absent else [])]

    async def _denied(
        self, user: str, namespace: str, wanted: list[tuple[str, str, str]]
    ) -> list[str] | None:
        """Of these verbs, groups and resources. None if the caller may not ask."""
        answers = await asyncio.gather(*(self._allowed(user, namespace, *each) for each in wanted))
        denied = [f"{v} {r}{g and '.'}{g}" for (v, g, r), ok in zip(wanted, answers, strict=True) if not ok]
        return None if None in answers else denied

    async def _allowed(self, user: str, namespace: str, verb: str, group: str, path: str) -> bool | None:
        resource, _, subresource = path.partition("/")
        attributes = {
            "namespace": namespace,
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": subresource,
        }
        groups = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{user.split(':')[2]}",
        ]
        spec = {"user": user, "groups": groups, "resourceAttributes": attributes}
        reply = await self._client.send(Call("POST", _REVIEW, body={"spec": spec}))
        return bool(reply.json()["status"]["allowed"]) if reply.ok else None

    async def _policies(self) -> Finding:
        found = await try_list(self._client, f"{_ADMISSION}/v1", "validatingadmissionpolicybindings")
        if found is None:
            return Finding("admission policies", "warning", "you may not list them")
        wanted = {each["spec"]["policyName"] for each in bundled("admission") if "policyName" in each["spec"]}
        if missing := wanted - {each["spec"].get("policyName") for each in found}:
            return Finding(
                "admission policies",
                "warning",
                f"missing: {', '.join(sorted(missing))}. Tenants can then dodge quotas",
            )
        return Finding("admission policies", "ok", f"all {len(wanted)} are in force")

    async def _native_gangs(self) -> Finding:
        """Only a dry run tells: a server that lacks the field drops it without a word."""
        fields = {"schedulingGroup": {"podGroupName": "x"}, "workloadRef": {"name": "x", "podGroup": "x"}}
        body = {"metadata": {"generateName": "muster-doctor-"}, "spec": {**_POD_SPEC, **fields}}
        reply = await self._client.send(Call("POST", POD, self._namespace, body=body, dry_run=True))
        if not reply.ok:
            return Finding("native gangs", "warning", f"a dry run of a pod failed: {reply.message}")
        if kept := [field for field in fields if field in reply.json()["spec"]]:
            return Finding("native gangs", "ok", f"pods keep spec.{kept[0]}")
        detail = "the server drops spec.schedulingGroup, which turns such a gang into lone pods"
        return Finding("native gangs", "absent", f"{detail}. Use the label muster.dev/pod-group")

    async def _resizing(self) -> Finding:
        """It takes a stored, suspended Job to ask the server. Without one, the feature gates tell."""
        reply, _ = await self._client.get("/metrics")
        if not reply.ok:
            return Finding(
                "Job resizing",
                "warning",
                "you may not read the server's feature gates; it needs Kubernetes 1.36",
            )
        if re.search(rb'name="MutablePodResourcesForSuspendedJobs"[^\n]*\} 1\n', reply.body):
            return Finding("Job resizing", "ok", "MutablePodResourcesForSuspendedJobs is on")
        return Finding(
            "Job resizing",
            "absent",
            "it needs Kubernetes 1.36, or 1.35 with MutablePodResourcesForSuspendedJobs",
        )

    async def _kueue(self) -> Finding:
        managed = await try_list(self._client, "v1", "namespaces", labelSelector="muster.dev/managed=true")
        configurations = await try_list(self._client, f"{_ADMISSION}/v1", "mutatingwebhookconfigurations")
        if managed is None or configurations is None:
            return Finding("Kueue", "warning", "you may not list namespaces and webhooks")
        selectors = [
            msgspec.convert(hook.get("namespaceSelector", {}), LabelSelector).compile()
            for each in configurations
            for hook in each.get("webhooks", ())
            if "kueue" in each["metadata"]["name"]
            and any({"jobs", "pods"} & set(rule.get("resources", ())) for rule in hook.get("rules", ()))
        ]
        shared = [
            ns["metadata"]["name"]
            for ns in managed
            if any(s.matches(ns["metadata"]["labels"]) for s in selectors)
        ]
        if shared:
            return Finding(
                "Kueue",
                "failed",
                f"its webhooks still cover the managed namespaces {', '.join(shared)}: see docs/migration.md",
            )
        return Finding(
            "Kueue", "ok", "it covers no managed namespace" if selectors else "it is not installed"
        )


# It passes the restricted Pod Security level, and any ResourceQuota that asks for requests.
_POD_SPEC = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {
            "name": "none",
            "image": "none",
            "resources": {"limits": {"cpu": "10m", "memory": "16Mi"}},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}


def _version(text: str, minor: int) -> Finding:
    if minor < OLDEST_MINOR:
        return Finding("Kubernetes", "failed", f"{text} is older than 1.{OLDEST_MINOR}")
    if minor > NEWEST_TESTED_MINOR:
        return Finding(
            "Kubernetes",
            "warning",
            f"{text}: muster is tested up to 1.{NEWEST_TESTED_MINOR}",
        )
    return Finding("Kubernetes", "ok", text)
