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
