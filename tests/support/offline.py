"""Fixtures for tests with no I/O."""

import pytest

from muster.testing import Harness


@pytest.fixture
def make_sim():
    """Makes harnesses that recount ledgers and look for missed wake-ups at teardown, or at each rest."""
    made = []

    def make(config=None, *, check_when_settled=False, **options):
        made.append(Harness(config, **options))
        made[-1].check_when_settled = check_when_settled
        return made[-1]

    yield make
    for sim in made:
        sim.fate = sim.lag = None
        sim.settle()
        sim.check()


@pytest.fixture
def sim(make_sim):
    return make_sim()
