"""docs/reference.md, with the pages that it links, names every metric and no other."""

import re

from muster.kube.metrics import ShellMetrics
from muster.testing import Harness
from tests.support.reference import DOCS, section


def with_links(text):
    pages = [DOCS / name for name in set(re.findall(r"\]\(([\w-]+\.md)", text))]
    return text + "".join(page.read_text() for page in pages if page.exists())


def missing(names, text):
    return sorted(name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def test_metrics():
    class Nothing:
        watchers, in_flight = (), 0

    families = [*Harness().core.registry.collect(), *ShellMetrics((), Nothing, Nothing, bool).collect()]
    exported = {family.name + "_total" * (family.type == "counter") for family in families}
    assert missing(exported, with_links(section("Metrics"))) == []
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    assert set(re.findall(r"`((?:muster|scheduler)_\w+)[`{]", manual)) - exported <= {"muster_plugins"}


def test_the_labels_of_metrics():
    # prometheus_client has no public way to the labels of an unused metric.
    real = {
        name: set(getattr(collector, "_labelnames", None) or getattr(family, "_labelnames", ()))
        for collector in Harness().core.registry._collector_to_names
        for family in collector.collect()
        for name in (family.name, f"{family.name}_total")
    }
    for name, labels in re.findall(r"^\| `(\w+)` \|(.*?)\|", section("Metrics"), re.MULTILINE):
        assert set(re.findall(r"`(\w+)`", labels)) == real[name], name
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    for name, labels in re.findall(r"`(\w+)\{([\w, ]+)\}`", manual):
        # The live shell's own metrics have no labels until a server answers.
        assert name not in real or set(re.findall(r"\w+", labels)) == real[name], name
