import pytest
from click.testing import CliRunner

from muster.cli import main


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["demo", "--scene", "nope"], "'nope' is not one of workloads"),
        (["demo", "--kubernetes-version", "new"], "'new' is not a Kubernetes version"),
        (["sandbox", "--config", "absent.yaml"], "absent.yaml"),
        (["sandbox", "--racks=3", "--gpu-nodes=2"], "3 racks need"),
        (["sandbox", "--blocks=2"], "as many --racks"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(arguments, cause):
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code != 0
    assert cause in result.output
    assert "Starting" not in result.output
