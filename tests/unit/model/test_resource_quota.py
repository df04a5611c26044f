import msgspec
import pytest

from muster.model.pod_spec import PodSpec
from muster.model.resource_quota import ResourceQuota, charge, format_charge, unused
from tests.support.admission import sized
from tests.support.builders import GPU, pod
from tests.support.preemption import repelling


def quota(hard, used=None, **spec):
    return msgspec.convert({"spec": spec, "status": {"hard": hard, "used": used or {}}}, ResourceQuota)


def spec(**options):
    return msgspec.convert(pod("p", **options)["spec"], PodSpec)


def test_a_pod_is_charged_under_every_name_for_what_it_takes():
    main = sized("main", {"cpu": "500m"}, {"cpu": "2", GPU: "1", "hugepages-2Mi": "4Mi"})
    proxy = sized("proxy", limits={"cpu": "1"}, restartPolicy="Always")
    expected = {
        "pods": 1,
        "count/pods": 1,
        "cpu": 1600,
        "requests.cpu": 1600,
        "limits.cpu": 3100,
        f"requests.{GPU}": 1,
        "hugepages-2Mi": 4 << 20,
        "requests.hugepages-2Mi": 4 << 20,
    }
    hard = dict.fromkeys([*expected, "memory", "services", GPU, f"limits.{GPU}"], "9")
    assert (
        charge(quota(hard), spec(containers=[main], initContainers=[proxy], overhead={"cpu": 0.1}))
        == expected
    )


def by_class(operator, *values):
    return {
        "scopeSelector": {
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]
        }
    }


ACROSS = repelling("x")
ACROSS["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] = {}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 5}, {}),
        ({"scopes": ["NotTerminating", "NotBestEffort"]}, {}, {"cpu": None}),
        ({"scopes": ["BestEffort"]}, {"cpu": None, "gpu": 1}, {"cpu": None, "memory": "1Gi"}),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affinity": ACROSS}, {"affinity": repelling("x")}),
        (by_class("In", "priority-1"), {"priority": 1}, {"priority": 2}),
        (by_class("NotIn", "priority-1"), {}, {"priority": 1}),
        (by_class("Exists"), {"priority": 1}, {}),
        (by_class("DoesNotExist"), {}, {"priority": 1}),
    ],
)
def test_only_pods_in_scope_are_charged(scope, inside, outside):
    scoped = quota({"pods": "1"}, **scope)
    assert (charge(scoped, spec(**inside)), charge(scoped, spec(**outside))) == ({"pods": 1}, {})


def test_what_is_unused_is_in_the_units_of_a_charge():
    left = unused(
        quota({"limits.cpu": "2", "requests.memory": "3Gi", "pods": "1"}, {"limits.cpu": "500m", "pods": "2"})
    )
    assert left == {"limits.cpu": 1500, "requests.memory": 3 << 30, "pods": -1}
    assert format_charge(left) == "limits.cpu=1500m,pods=-1,requests.memory=3Gi"
