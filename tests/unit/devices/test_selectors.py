import msgspec
import pytest

from muster_plugins.devices.api import Slice
from muster_plugins.devices.selectors import Selector
from muster_plugins.devices.supply import Device
from tests.support.devices import DRIVER, attribute, device, resource_slice

MEMORY = f'device.capacity["{DRIVER}"].memory'
VERSION = attribute("version")


def published(**fields):
    spec = msgspec.convert(resource_slice("n", [device("d", **fields)]), Slice).spec
    return Device(spec, spec.devices[0])


GPU = published(
    memory="80Gi", version="1.10.0-rc.2+build", model="h100", index=3, ok=True, **{"pci.io/root": "r"}
)


@pytest.mark.parametrize(
    "expression",
    [
        f'device.driver == "{DRIVER}"',
        f'{attribute("model")}.matches("^h[0-9]+$") && {attribute("index")} < 4 && {attribute("ok")}',
        f'{attribute("model")}.upperAscii() in ["H100"]',
        'device.attributes["pci.io"].root == "r"',
        f'cel.bind(gpu, device.attributes["{DRIVER}"], gpu.index == 3 && !has(gpu.colour))',
        '!has(device.attributes["other.io"].model) && device.capacity["other.io"].size() == 0',
        '!("other.io" in device.attributes && device.attributes["other.io"].model == "x")',
        f'"model" in device.attributes["{DRIVER}"] && "{DRIVER}" in device.capacity',
        'device.attributes["other.io"].?model.orValue("none") == "none"',
        f'{MEMORY} == quantity("81920Mi") && {MEMORY}.compareTo(quantity("80G")) == 1',
        f'{MEMORY}.isGreaterThan(quantity("9Gi")) && {MEMORY}.isLessThan(quantity("1Ti"))',
        f'{MEMORY}.sub(quantity("79Gi")).add(1).asInteger() == 1073741825 && {MEMORY}.sign() == 1',
        '!quantity("1.5").isInteger() && quantity("500m").asApproximateFloat() == 0.5 && !isQuantity("1K")',
        f'{VERSION}.isGreaterThan(semver("1.9.0")) && {VERSION}.isLessThan(semver("1.10.0"))',
        f'{VERSION}.isLessThan(semver("1.10.0-rc.10")) && {VERSION} == semver("1.10.0-rc.2")',
        f"{VERSION}.major() == 1 && {VERSION}.minor() == 10 && {VERSION}.patch() == 0",
        '!isSemver("v1.2") && isSemver("v1.2", true) && semver("v01.2", true) == semver("1.2.0")',
        f'sets.intersects([{attribute("index")}], [3, 4]) && !sets.contains(["a"], ["b"])',
    ],
)
def test_true_and_its_negation_false(expression):
    assert Selector(expression).judge(GPU) is True
    assert Selector(f"!({expression})").judge(GPU) is False


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (f'{attribute("colour")} == "red"', "colour"),
        (attribute("model"), "not a boolean"),
        (f'{MEMORY}.isLessThan(quantity("lots"))', "'lots' is not a quantity"),
        (f"{MEMORY}.isLessThan({VERSION})", "not a quantity"),
        (f"cel.bind(l, {list(range(50))}, l.all(a, l.all(b, l.all(c, true))))", "budget"),
    ],
)
def test_a_failure_is_neither_true_nor_false(expression, cause):
    assert cause in Selector(expression).judge(GPU)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("device.driver ==", "Syntax"),
        ("nope(1)", "nope"),
        ("true" + " " * 10240, "longer"),
        ("(" * 99, "limit"),
    ],
)
def test_refused(expression, cause):
    with pytest.raises(ValueError, match=cause):
        Selector(expression)


@pytest.mark.parametrize(
    "expression",
    [
        f"{attribute('x')} == 1",
        f"device.attributes['{DRIVER}']['x'] == 1",
        f'device.attributes["{DRIVER}"].exists(k, device.attributes["{DRIVER}"][k] == 1)',
        f'cel.bind(d, device, d.attributes["{DRIVER}"].x == 1)',
    ],
)
def test_kept_verdicts_tell_devices_apart(expression):
    selector = Selector(expression)
    assert [selector.judge(published(x=x)) for x in (1, True, 2, "1", 1)] == [True, False, False, False, True]
