import pytest

from tests.support.devices import assert_sound, assert_within_limits, device_class


@pytest.fixture
def sim(make_sim):
    """A cluster with the class `gpu`. Nothing may be overdrawn at the end."""
    sim = make_sim(check_when_settled=True, termination="grace")
    sim.apply(device_class())
    yield sim
    assert_sound(sim.list("ResourceClaim"), sim.list("Pod"))
    assert_within_limits(sim.list("ResourceClaim"), sim.list("ResourceSlice"))
