from muster.controllers.workloads.objects import from_ranges, to_ranges


def test_ranges_round_trip():
    assert to_ranges({5, 0, 1, 2, 7, 8}) == "0-2,5,7-8"
    assert from_ranges("0-2,5,7-8", 9) == {0, 1, 2, 5, 7, 8}
    assert from_ranges("x,1-99999999999,", 3) == {1, 2}
