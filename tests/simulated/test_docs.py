"""The manual's examples work."""

import pytest
import yaml
from click.testing import CliRunner

from muster.app import build_engine
from muster.cli import main
from muster.framework import Plugin
from muster.inputs.config import load_config
from tests.support import REPOSITORY
from tests.support.manual import CONFIGS, EXAMPLES


@pytest.mark.parametrize(("page", "config"), CONFIGS, ids=[page for page, _ in CONFIGS])
def test_a_config_example_starts_an_engine(tmp_path, page, config):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert build_engine(load_config(tmp_path / "config.yaml"), lambda: 0, {"licence": Plugin}).kinds


def test_the_readmes_job_is_the_example_and_starts_whole_or_not_at_all():
    folder = REPOSITORY / "examples/first-gang"
    assert ("README.md", yaml.safe_load((folder / "job.yaml").read_text())) in EXAMPLES
    assert "4 placed, 0 pending" in CliRunner().invoke(main, ["simulate", str(folder)]).stdout
    three = (folder / "nodes.yaml").read_text().rpartition("---")[0]
    short = CliRunner().invoke(main, ["simulate", "-", str(folder / "job.yaml")], input=three)
    assert "0 placed, 4 pending" in short.stdout
