"""pyproject.toml names every package that is imported, and not only those that bring it along."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.support import REPOSITORY

PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
OURS = {"muster", "muster_plugins", "benchmarks", "tests"}


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def providers():
    return packages_distributions()


@pytest.mark.parametrize("folder", ["scheduler", "plugins", "benchmarks", "tests"])
def test_every_imported_package_is_declared(providers, folder):
    development = folder in ("benchmarks", "tests")
    undeclared = {}
    for path in (REPOSITORY / folder).rglob("*.py"):
        requirements = list(PROJECT["dependencies"])
        if development or path.is_relative_to(REPOSITORY / "scheduler/muster/sandbox"):
            requirements += PROJECT["optional-dependencies"]["sandbox"]
        if development or path == REPOSITORY / "plugins/muster_plugins/devices/environment.py":
            requirements += PROJECT["optional-dependencies"]["cel"]
        if development:
            requirements += PROJECT["optional-dependencies"]["dev"]
        declared = set(map(canonical, requirements))
        for name in set(imports(path)) - OURS - sys.stdlib_module_names:
            if declared.isdisjoint(map(canonical, providers.get(name, ()))):
                undeclared[name] = str(path.relative_to(REPOSITORY))
    assert undeclared == {}
