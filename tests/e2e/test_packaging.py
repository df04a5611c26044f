"""muster and a third party's plugin, installed outside the checkout."""

import json
import site
import subprocess
import sys
from email import message_from_string

import pytest
import yaml
from packaging.requirements import Requirement

from tests.support import REPOSITORY, devices
from tests.support.builders import manifest, node, pod

EXAMPLE = REPOSITORY / "examples" / "power-budget"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the built wheels. It borrows this one's libraries, but cannot see the checkout."""
    home = tmp_path_factory.mktemp("installed")
    # Through the source distribution, as a release is built.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home, REPOSITORY, cwd=home)
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", home, EXAMPLE, cwd=home)
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=home)
    python = home / "env" / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", "--no-deps", "--no-index", *home.glob("*.whl"), cwd=home)
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    assert run(python, "-c", "import muster; print(muster.__file__)", cwd=home).startswith(str(home))
    return python


def test_the_wheel_has_its_type_markers_and_crds(installed):
    (packages,) = installed.parent.parent.glob("lib/*/site-packages")
    assert (packages / "muster" / "py.typed").exists()
    shipped = {path.name for path in packages.glob("muster/_manifests/crds/*")}
    assert shipped == {path.name for path in REPOSITORY.glob("manifests/crds/*")}


@pytest.mark.parametrize("command", ["muster", "kubectl-muster"])
def test_simulate_runs_and_a_third_partys_plugin_is_opt_in(installed, tmp_path, command):
    objects = [node("n1"), pod("p", annotations={"example.com/watts": "300"})]
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    (tmp_path / "config.yaml").write_text("plugins: {enabled: [power-budget]}")
    simulate = installed.parent / command, "simulate", "cluster.yaml", "-o", "json"
    assert json.loads(run(*simulate, cwd=tmp_path))["placed"] == {"default/p": "n1"}
    enabled = json.loads(run(*simulate, "--config", "config.yaml", cwd=tmp_path))
    assert enabled["pending"] == {"default/p": "0/1 nodes are available: 1 node(s) had no power budget."}


@pytest.mark.needs_1_34
async def test_without_the_cel_extra_the_pod_and_the_doctor_say_what_is_missing(installed, cluster, tmp_path):
    (metadata,) = installed.parent.parent.glob("lib/*/site-packages/muster_scheduler-*/METADATA")
    required = map(Requirement, message_from_string(metadata.read_text()).get_all("Requires-Dist"))
    markers = [each.marker for each in required if each.name == "cel-expr-python"]
    assert [any(m.evaluate({"extra": extra}) for m in markers) for extra in ("", "cel")] == [False, True]

    # It comes first on the path of `python -m`.
    (tmp_path / "cel_expr_python.py").write_text("raise ModuleNotFoundError")
    objects = [devices.device_class(), *devices.machine("n1", 1), *devices.claimant("p"), pod("plain")]
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all(objects))
    muster = installed, "-m", "muster"
    outcome = json.loads(run(*muster, "simulate", "cluster.yaml", "-o", "json", cwd=tmp_path))
    assert outcome["placed"] == {"default/plain": "n1"}
    assert (
        "lacks the library cel-expr-python. Install muster-scheduler[cel]" in outcome["pending"]["default/p"]
    )

    report = run(*muster, "doctor", "--kubeconfig", cluster.plane.kubeconfig, "-o", "json", cwd=tmp_path)
    (finding,) = (each for each in json.loads(report)["checks"] if each["check"] == "CEL library")
    assert (finding["status"], "muster-scheduler[cel]" in finding["detail"]) == ("warning", True)


def test_the_examples_own_tests_pass(installed, tmp_path):
    assert "3 passed" in run(
        installed,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-c",
        EXAMPLE / "pyproject.toml",
        EXAMPLE / "tests",
        cwd=tmp_path,
    )


def test_a_plugin_that_cannot_be_imported_stops_start_up(installed, tmp_path):
    (tmp_path / "power_budget.py").write_text("import no_such_library")
    (tmp_path / "config.yaml").write_text("plugins: {enabled: [power-budget]}")
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(node("n1")))
    command = installed, "-m", "muster", "simulate", "cluster.yaml", "--config", "config.yaml"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "plugin 'power-budget' (power_budget:PowerBudgets) failed to load" in line
    assert "No module named 'no_such_library'" in line


async def test_the_installed_plugin_schedules_by_its_own_crd(installed, cluster, start_muster):
    def budget(watts):
        return manifest("example.com/v1", "PowerBudget", "a", spec={"watts": watts})

    crd, *permissions = yaml.safe_load_all((EXAMPLE / "manifests.yaml").read_text())
    await cluster.install_crds(crd)
    await cluster.add(*permissions, node("n1", labels={"example.com/rack": "a"}), budget(100))
    await start_muster({"plugins": {"enabled": ["power-budget"]}}, python=installed)
    await cluster.create(pod("p", annotations={"example.com/watts": "300"}))
    await cluster.wait_unschedulable("p", saying="too little power")
    await cluster.patch(budget(300), {"spec": {"watts": 300}})
    assert await cluster.wait_bound("p") == "n1"
