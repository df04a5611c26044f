"""Runs `muster simulate` on a file in the working directory."""

import json
from pathlib import Path

import yaml
from click.testing import CliRunner

from muster.cli import main


def run(objects, *options):
    Path("f.yaml").write_text(yaml.safe_dump_all(objects, sort_keys=False))
    return CliRunner().invoke(main, ["simulate", "f.yaml", *options], catch_exceptions=False)


def outcome(objects, *options):
    result = run(objects, "-o", "json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
