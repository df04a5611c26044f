import re

import pytest

from muster_plugins.gang.dialects.markers import derived_name


@pytest.mark.parametrize("name", ["a", "A_b.C", "x" * 253, "-" * 60, "é", "a" * 39 + "-b"])
def test_derived_names_are_valid_and_distinct(name):
    names = {derived_name(name + end, tag) for end in ("", "1") for tag in ("volcano", "coscheduling")}
    assert len(names) == 4
    assert all(re.fullmatch(r"[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", each) for each in names)
