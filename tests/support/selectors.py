"""Hypothesis strategies for labels and selectors, drawn from few names so that they often meet."""

from hypothesis import strategies as st

from muster.framework import NodeSelector, NodeSelectorTerm, Requirement

keys = st.sampled_from("abc")
values = st.sampled_from(["1", "2", "10", "x", ""])
node_names = st.sampled_from([f"n{index}" for index in range(30)])
labels = st.dictionaries(keys, values)
operators = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])


def tuples(items, most=2):
    return st.lists(items, max_size=most).map(tuple)


requirements = st.builds(Requirement, keys, operators, tuples(values))
_fields = st.builds(Requirement, st.just("metadata.name"), operators, tuples(node_names))
terms = st.builds(NodeSelectorTerm, tuples(requirements), st.just(()) | tuples(_fields, 1))
node_selectors = st.builds(NodeSelector, tuples(terms))
