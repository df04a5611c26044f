"""The manual's site. `make lint` builds the real one; these check that a fault would fail that."""

import subprocess
import sys

import pytest
import yaml

from tests.support import REPOSITORY

SITE = REPOSITORY / "docs" / "site"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The site's own settings and hooks, on a few pages in another repository."""
    root = tmp_path_factory.mktemp("repository")
    config = yaml.safe_load((SITE / "mkdocs.yml").read_text())
    files = {
        "README.md": "# Home\n\n[good](docs/page.md#here)",
        "sound.yaml": "a: 1\n",
        "docs/page.md": "# Here\n[a](../sound.yaml) [b](../gone.yaml) [c](lost.md) [d](../README.md#nowhere)",
        "docs/unlisted.md": "# Unlisted",
        "docs/site/mkdocs.yml": yaml.safe_dump(config | {"nav": ["index.md", "page.md"]}),
        **{f"docs/site/{hook}": (SITE / hook).read_text() for hook in config["hooks"]},
    }
    (root / "docs/site").mkdir(parents=True)
    for name, text in files.items():
        (root / name).write_text(text)
    command = sys.executable, "-m", "mkdocs", "build", "-f", "docs/site/mkdocs.yml"
    return subprocess.run(command, cwd=root, capture_output=True, text=True), root / "build/site"


def test_a_broken_link_or_anchor_or_an_unlisted_page_fails_the_build(built):
    done, _ = built
    assert done.returncode == 1
    named = ["gone.yaml", "lost.md", "#nowhere", "unlisted.md"]
    assert [each for each in (*named, "sound.yaml", "#here") if each in done.stderr] == named


def test_commands_and_fields_come_from_the_code(built):
    _, site = built
    assert "--gpu-nodes" in (site / "generated/commands.html").read_text()
    assert "spec.<wbr>roles[].<wbr>minCount" in (site / "generated/objects.html").read_text()
