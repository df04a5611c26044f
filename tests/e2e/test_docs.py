"""The API server accepts the manual's examples."""

import pytest
import yaml
from click.testing import CliRunner

from muster.cli import main
from muster.model.job_kind import built_in
from muster.sandbox.api import ignoring
from muster.sandbox.operators import open_crd
from tests.support.builders import namespace
from tests.support.manual import OBJECTS, TENANT_TREES

# Kinds that no server which the tests can start has in that version.
TOO_NEW = (
    ("scheduling.k8s.io/v1alpha3", "CompositePodGroup"),
    ("scheduling.k8s.io/v1beta1", "PodGroup"),
    ("resource.k8s.io/v1", "DeviceTaintRule"),
)


@pytest.mark.needs_1_34
async def test_every_object_example_is_accepted_by_the_api_server(cluster):
    others = [kind.watched for each in built_in() for kind in (each, *each.reads)]
    await cluster.install_crds(*map(open_crd, others))
    objects = [(page, each) for page, each in OBJECTS if (each["apiVersion"], each["kind"]) not in TOO_NEW]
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
