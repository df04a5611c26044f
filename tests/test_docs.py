"""The manual's examples work, and its links lead somewhere."""

import re

import pytest
import yaml
from click.testing import CliRunner

from muster.app import build_engine
from muster.cli import main
from muster.framework import Plugin
from muster.inputs.config import load_config
from muster.sandbox.api import ignoring
from tests.support import REPOSITORY
from tests.support.builders import namespace

PAGES = sorted(
    [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*/README.md")]
)
EXAMPLES = [
    (page.name, document)
    for page in PAGES
    for block in re.findall(r"```ya?ml\n(.*?)```", page.read_text(), re.DOTALL)
    for document in yaml.safe_load_all(block)
]
CONFIGS = [(page, document) for page, document in EXAMPLES if document.get("kind") == "Config"]
TENANT_TREES = [(page, document) for page, document in EXAMPLES if "kind" not in document]
OBJECTS = [example for example in EXAMPLES if example not in CONFIGS + TENANT_TREES]


@pytest.mark.parametrize(("page", "config"), CONFIGS, ids=[page for page, _ in CONFIGS])
def test_a_config_example_starts_an_engine(tmp_path, page, config):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert build_engine(load_config(tmp_path / "config.yaml"), lambda: 0, {"licence": Plugin}).kinds


@pytest.mark.needs_1_34
async def test_every_object_example_is_accepted_by_the_api_server(cluster):
    objects = list(OBJECTS)
    for page, tree in TENANT_TREES:
        imported = CliRunner().invoke(main, ["import", "-"], input=yaml.safe_dump(tree))
        assert imported.exit_code == 0, f"{page}: {imported.output}"
        objects += [(page, each) for each in yaml.safe_load_all(imported.stdout) if each]
    assert len(objects) > 10
    for page, each in objects:
        with ignoring(409):
            await cluster.create(namespace(each["metadata"].get("namespace", "default")))
        try:
            with ignoring(409):
                await cluster.create(each, dry_run=True)
        except Exception as error:
            pytest.fail(f"{page}: {each['kind']} {each['metadata'].get('name')}: {error}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readmes_job_is_the_example_and_starts_whole_or_not_at_all():
    folder = REPOSITORY / "examples/first-gang"
    assert ("README.md", yaml.safe_load((folder / "job.yaml").read_text())) in EXAMPLES
    assert "4 placed, 0 pending" in CliRunner().invoke(main, ["simulate", str(folder)]).stdout
    three = (folder / "nodes.yaml").read_text().rpartition("---")[0]
    short = CliRunner().invoke(main, ["simulate", "-", str(folder / "job.yaml")], input=three)
    assert "0 placed, 4 pending" in short.stdout


def test_the_readme_lists_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page.name for page in REPOSITORY.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
