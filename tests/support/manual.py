"""The manual's pages, and the YAML examples in them."""

import re

import yaml

from tests.support import REPOSITORY

PAGES = sorted(
    [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*/README.md")]
)


def documents(text):
    blocks = re.findall(r"```ya?ml\n(.*?)```", text, re.DOTALL)
    return [document for block in blocks for document in yaml.safe_load_all(block)]


def under(page, heading):
    """The text from a heading to the next one."""
    return re.split(r"\n##+ ", (REPOSITORY / "docs" / page).read_text().split(f"# {heading}\n")[1])[0]


EXAMPLES = [(page.name, document) for page in PAGES for document in documents(page.read_text())]
OPERATOR_RECIPES = [
    (path.name, document)
    for path in sorted(REPOSITORY.glob("examples/operators/*.yaml"))
    for document in yaml.safe_load_all(path.read_text())
]
CONFIGS = [(page, document) for page, document in EXAMPLES if document.get("kind") == "Config"]
TENANT_TREES = [(page, document) for page, document in EXAMPLES if "kind" not in document]
OBJECTS = [example for example in EXAMPLES if example not in CONFIGS + TENANT_TREES] + OPERATOR_RECIPES
