import re

from tests.support import REPOSITORY


def test_the_guides_filter_passes_the_guides_test():
    guide = (REPOSITORY / "docs" / "plugins.md").read_text()
    names = {}
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(block, names)
    names["test_a_label_wakes_the_pod"]()
    assert names["NeedsLicence"].reads.name == "NODE"
