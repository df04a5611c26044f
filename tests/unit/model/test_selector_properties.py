from hypothesis import given
from hypothesis import strategies as st

from muster.framework import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, Selector
from tests.support.selectors import keys, labels, node_names, requirements, terms, tuples, values


@given(labels, labels)
def test_match_labels_select_their_supersets(wanted, found):
    assert Selector.of(wanted).matches(found) == (wanted.items() <= found.items())


@given(keys, st.lists(values, min_size=1), labels)
def test_negated_operators_select_the_rest(key, listed, found):
    def matches(operator, *given):
        return Selector((Requirement(key, operator, given),)).matches(found)

    assert matches("In", *listed) == (found.get(key) in listed) != matches("NotIn", *listed)
    assert matches("Exists") == (key in found) != matches("DoesNotExist")


numbers = st.integers(-12, 12) | st.sampled_from([-(2**63) - 1, -(2**63), 2**63 - 1, 2**63])


@given(numbers, numbers)
def test_gt_and_lt_compare_64_bit_numbers(value, bound):
    valid = all(-(2**63) <= each < 2**63 for each in (value, bound))
    assert Requirement("a", "Gt", (str(bound),)).accepts(str(value)) == (valid and value > bound)
    assert Requirement("a", "Lt", (str(bound),)).accepts(str(value)) == (valid and value < bound)


@given(st.none() | values, values)
def test_a_malformed_requirement_accepts_nothing(value, listed):
    counts = {"In": 0, "NotIn": 0, "Exists": 1, "DoesNotExist": 1, "Gt": 2, "Lt": 0, "Equals": 1}
    for operator, count in counts.items():
        assert not Requirement("a", operator, (listed,) * count).accepts(value)


@given(labels, tuples(requirements, 3), labels)
def test_compiling_keeps_the_meaning_and_forgets_order_and_repeats(wanted, expressions, found):
    compiled = LabelSelector(wanted, expressions).compile()
    assert compiled == LabelSelector(dict(reversed(wanted.items())), expressions[::-1] * 2).compile()
    assert compiled.matches(found) == (
        wanted.items() <= found.items() and all(each.accepts(found.get(each.key)) for each in expressions)
    )


@given(tuples(terms), tuples(terms), node_names, labels)
def test_terms_are_alternatives_and_an_empty_one_adds_none(some, others, name, found):
    either = NodeSelector(some).matches(name, found) or NodeSelector(others).matches(name, found)
    assert NodeSelector((*some, NodeSelectorTerm(), *others)).matches(name, found) == either
