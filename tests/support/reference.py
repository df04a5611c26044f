"""docs/reference.md, by section."""

from tests.support import REPOSITORY

DOCS = REPOSITORY / "docs"
REFERENCE = (DOCS / "reference.md").read_text()


def section(title):
    return REFERENCE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
