import random
from collections import Counter

import pytest

from muster.framework import Demands


def names(demand):
    return tuple(name for name, _ in demand)


def fit(demands, room):
    return {demand for demand in demands if all(amount <= room[name] for name, amount in demand)}


@pytest.mark.parametrize("seed", range(5))
def test_indexes_agree_with_a_look_at_each_demand(seed):
    rng = random.Random(seed)
    demands, plain, found = Demands(), set(), 0
    for step in range(600):
        # It grows well past the size at which tables take over, and then runs empty.
        if plain and rng.random() < (0.2 if step < 250 else 0.85):
            gone = rng.choice(sorted(plain))
            demands.remove(gone)
            plain.remove(gone)
        else:
            demand = tuple((name, rng.randint(1, 40)) for name in ("cpu", "gpu", "ram") if rng.random() < 0.7)
            demands.add(demand)
            plain.add(demand)
        room = Counter({name: rng.randint(-2, 40) for name in rng.sample(["cpu", "gpu", "ram"], 2)})
        fitting = demands.fitting(iter, room.__getitem__)
        assert sorted(fitting) == sorted(fit(plain, room))
        assert set(demands) == plain
        assert demands.by(names).keys() == set(map(names, plain))
        for key, group in demands.by(names).items():
            assert set(group.fitting(iter, room.__getitem__)) == {d for d in fitting if names(d) == key}
        found += len(fitting)
    assert found > 1000


def test_an_amount_too_large_for_a_float_is_never_missed():
    demands = Demands((("ram", 2**62 + extra),) for extra in range(100))
    assert len(demands.fitting(iter, lambda _: 2**62 + 99)) == 100
    assert demands.fitting(iter, lambda _: 2**61) == []


def test_each_demand_is_sized_once_however_many_events_come():
    sized = Counter()

    def size(demand):
        sized[demand] += 1
        return [("cpu", demand)]

    demands = Demands(range(100, 200))
    for room in range(101):
        assert demands.fitting(size, lambda _, room=room: room) == ([100] if room == 100 else [])
    demands.add(7)
    assert demands.fitting(size, lambda _: 7) == [7]
    assert set(sized.values()) == {1}


def test_a_key_that_raises_does_so_in_the_hint_and_not_in_the_pool():
    def inverse(demand):
        return 1 / demand

    demands = Demands([1, 2])
    assert list(demands.by(inverse)) == [1, 0.5]
    demands.add(0)
    with pytest.raises(ZeroDivisionError):
        demands.by(inverse)
    demands.remove(0)
    assert list(demands.by(inverse)) == [1, 0.5]
