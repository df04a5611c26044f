"""Random nodes and pods, drawn from few names so that their rules often meet."""

from random import Random

from tests.support.builders import GPU, HOSTNAME, ZONE, container, namespace, node, pod
from tests.support.constraints import PREFERRED, REQUIRED, expression

NAMESPACES = ("default", "east", "west")
APPS = ("a", "b", "c", "d")
_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, "rack")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule")
_IMAGES = ("example.com/app:1", "example.com/big:latest", "example.com:5000/huge:2")


class Cases(Random):
    """`density` scales how often a pod has each kind of hard rule."""

    # kube-scheduler 1.34 misreads a namespace selector that would match a namespace with no labels, if it
    # is the incoming pod's. Turn this off for its probes.
    negative_namespace_selectors = True

    def maybe(self, chance):
        return self.random() < chance

    def several(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def some(self, **choices):
        return {key: self.choice(values) for key, values in choices.items() if self.maybe(0.8)}

    def namespaces(self):
        return [namespace(name, self.namespace_labels()) for name in NAMESPACES[1:]]

    def namespace_labels(self):
        return self.some(team="xy")

    def node_labels(self):
        return self.some(
            rack=("r1", "r2", "r3", "r4"), size=("1", "5", "10", "big"), **{ZONE: ("z1", "z2", "z3")}
        )

    def pod_labels(self):
        return self.some(app=APPS, tier=("web", "db"), version="12")

    def taints(self):
        keys = self.sample(("gpu", "spot", "old"), self.choice((0, 0, 0, 1, 1, 2)))
        return [
            {"key": key, "value": self.choice(("", "1")), "effect": self.choice(_EFFECTS)} for key in keys
        ]

    def node(self, name):
        made = node(
            name,
            cpu=self.choice((2, 4, 8, "7500m")),
            memory=self.choice(("4Gi", "16Gi", "17G")),
            gpu=self.choice((0, 0, 2, 8)),
            pods=self.choice((3, 110, 110, 110, 110)),
            labels=self.node_labels(),
            taints=self.taints(),
            unschedulable=self.maybe(0.1),
        )
        made["status"]["images"] = [
            {"names": [image], "sizeBytes": size * 10**8}
            for image, size in zip(_IMAGES, (2, 9, 40), strict=True)
            if self.maybe(0.4)
        ]
        return made

    def pod(self, name, density=1.0, *, node_names=(), **options):
        spec = {"containers": self.several(self._container)}
        affinity = {}
        if self.maybe(0.2 * density):
            spec["initContainers"] = self.several(self._init_container, 3)
        for index, each in enumerate(spec["containers"] + spec.get("initContainers", [])):
            each["name"] = f"c{index}"
        if self.maybe(0.2 * density):
            self.choice(spec["containers"] + spec.get("initContainers", []))["ports"] = [self._port()]
        if self.maybe(0.07 * density):
            spec["resources"] = {"requests": {"cpu": self.choice(("5", "6500m"))}}
        if self.maybe(0.5):
            spec["tolerations"] = self.several(self._toleration, 3)
        if self.maybe(0.12 * density):
            spec["nodeSelector"] = dict(list(self.node_labels().items())[-1:])
        if self.maybe(0.2 * density):
            terms = self.several(lambda: self._node_term(node_names))
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self.maybe(0.25):
            affinity.setdefault("nodeAffinity", {})[PREFERRED] = self.several(
                lambda: {"weight": self.randint(1, 100), "preference": self._node_term(())}, 3
            )
        for kind in ("podAffinity", "podAntiAffinity"):
            if self.maybe(0.25 * density):
                affinity[kind] = {REQUIRED: self.several(self._pod_term, self.choice((1, 2)))}
            if self.maybe(0.2):
                affinity.setdefault(kind, {})[PREFERRED] = self.several(
                    lambda: {"weight": self.randint(1, 100), "podAffinityTerm": self._pod_term()}
                )
        if self.maybe(0.45 * density):
            unique = {(c["topologyKey"], c["whenUnsatisfiable"]): c for c in self.several(self._spread, 3)}
            spec["topologySpreadConstraints"] = list(unique.values())
        space = self.choice(("default", *NAMESPACES))
        return pod(name, namespace=space, labels=self.pod_labels(), affinity=affinity, **spec, **options)

    def _container(self):
        return container(
            cpu=self.choice((None, "100m", "250m", "500m", 1)),
            memory=self.choice((None, "256Mi", "1G", "1.5Gi")),
            resources={GPU: self.choice((1, 2))} if self.maybe(0.06) else {},
            image=self.choice((*_IMAGES, "example.com/big", "example.com:5000/huge")),
        )

    def _init_container(self):
        return self._container() | ({"restartPolicy": "Always"} if self.maybe(0.5) else {})

    def _port(self):
        port = {"containerPort": 80, "hostPort": self.choice((80, 80, 81))}
        return port | self.some(
            protocol=("TCP", "TCP", "UDP"), hostIP=("0.0.0.0", "10.0.0.1", "10.0.0.2", "::")
        )

    def _toleration(self):
        toleration = {"effect": self.choice(("", "", *_EFFECTS)), "operator": "Exists"}
        if self.maybe(0.85):
            toleration["key"] = self.choice(("gpu", "spot", "old", "node.kubernetes.io/unschedulable"))
            if self.maybe(0.4):
                toleration |= {"operator": self.choice(("Equal", "")), "value": self.choice(("", "1"))}
        return toleration

    def _node_term(self, node_names):
        choices = (
            expression(ZONE, self.choice(("In", "NotIn")), *self.sample(("z1", "z2", "z3"), 2)),
            expression("rack", self.choice(("Exists", "DoesNotExist"))),
            expression("size", self.choice(("Gt", "Lt")), self.choice(("1", "5", "7"))),
        )
        term = {"matchExpressions": self.sample(choices, self.choice((0, 1, 1, 1, 2)))}
        if node_names and self.maybe(0.2):
            name = self.choice(node_names)
            term["matchFields"] = [expression("metadata.name", self.choice(("In", "NotIn")), name)]
        return term

    def _selector(self):
        if self.maybe(0.1):
            return self.choice((None, {}))
        if self.maybe(0.6):
            return {"matchLabels": {"app": self.choice((*APPS, "nobody"))}}
        choices = (
            expression("app", self.choice(("In", "NotIn")), *self.sample(APPS, 2)),
            expression("tier", self.choice(("Exists", "DoesNotExist"))),
            expression("tier", "In", "web"),
        )
        return {"matchExpressions": self.sample(choices, self.randint(1, 2))}

    def _selection(self, *key_fields):
        fields = {"topologyKey": self.choice(_KEYS)}
        if (selector := self._selector()) is not None:
            fields["labelSelector"] = selector
            if self.maybe(0.2):
                fields[self.choice(key_fields)] = ["version"]
        return fields

    def _pod_term(self):
        term = self._selection("matchLabelKeys", "mismatchLabelKeys")
        if self.maybe(0.2):
            term["namespaces"] = self.sample(NAMESPACES, self.randint(1, 2))
        if self.maybe(0.35):
            not_x = [expression("team", "NotIn", "x")]
            if not self.negative_namespace_selectors:
                not_x.append(expression("team", "Exists"))
            choices = ({}, {"matchLabels": {"team": "x"}}, {"matchExpressions": not_x})
            term["namespaceSelector"] = self.choice(choices)
        return term

    def _spread(self):
        constraint = self._selection("matchLabelKeys") | {
            "maxSkew": self.choice((1, 1, 1, 2)),
            "whenUnsatisfiable": self.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway")),
            **self.some(nodeAffinityPolicy=("Honor", "Ignore"), nodeTaintsPolicy=("Honor", "Ignore")),
        }
        if constraint["whenUnsatisfiable"] == "DoNotSchedule" and self.maybe(0.25):
            constraint["minDomains"] = self.randint(2, 5)
        return constraint
