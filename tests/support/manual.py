"""The manual's pages, and the YAML examples in them."""

import re

import yaml

from tests.support import REPOSITORY

PAGES = sorted(
    [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*/README.md")]
)
EXAMPLES = [
    (page.name, document)
    for page in PAGES
    for block in re.findall(r"```ya?ml\n(.*?)```", page.read_text(), re.DOTALL)
    for document in yaml.safe_load_all(block)
]
OPERATOR_RECIPES = [
    (path.name, document)
    for path in sorted(REPOSITORY.glob("examples/operators/*.yaml"))
    for document in yaml.safe_load_all(path.read_text())
]
CONFIGS = [(page, document) for page, document in EXAMPLES if document.get("kind") == "Config"]
TENANT_TREES = [(page, document) for page, document in EXAMPLES if "kind" not in document]
OBJECTS = [example for example in EXAMPLES if example not in CONFIGS + TENANT_TREES] + OPERATOR_RECIPES
