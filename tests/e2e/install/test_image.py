"""The Dockerfile's steps, carried out in a folder. `make test-real-node` builds and runs the image itself."""

import json
import os
import shlex
import shutil
import site
import subprocess
import sys

import aiohttp
import yaml

from tests.support import REPOSITORY, eventually
from tests.support.builders import node, pod

DEPLOY = REPOSITORY / "manifests" / "deploy"


def build(root):
    """Returns the entry point and the user. The libraries and the build backend are borrowed, not fetched."""
    source, prefix = root / "source", root / "muster"
    source.mkdir()
    environment = os.environ | {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    environment |= {"PIP_IGNORE_INSTALLED": "1"}
    let_in = [line[1:] for line in (REPOSITORY / ".dockerignore").read_text().split() if line[0] == "!"]
    steps = [line.partition(" ")[::2] for line in (REPOSITORY / "Dockerfile").read_text().splitlines()]
    for verb, rest in steps:
        words = shlex.split(rest.replace("/opt/muster", str(prefix))) if verb in ("COPY", "RUN") else []
        if verb == "COPY" and not words[0].startswith("--from"):
            for name in words[:-1]:
                assert name in let_in
                copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
                copy(REPOSITORY / name, source / words[-1])
        elif verb == "RUN":
            command = [sys.executable, *words[1:]] if words[0] == "python" else words
            subprocess.run(command, cwd=source, env=environment, check=True, capture_output=True)
            (packages,) = prefix.glob("lib/*/site-packages")
            (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    shutil.rmtree(source)
    return json.loads(dict(steps)["ENTRYPOINT"].replace("/opt/muster", str(prefix))), dict(steps)["USER"]


async def test_the_image_starts_with_the_deployments_arguments_and_answers_its_probes(cluster, tmp_path):
    entry_point, user = build(tmp_path)
    spec = next(yaml.safe_load_all((DEPLOY / "deployment.yaml").read_text()))["spec"]["template"]["spec"]
    assert user == "{runAsUser}:{runAsGroup}".format(**spec["securityContext"])

    (container,), plane = spec["containers"], cluster.plane
    port, ui_port = plane.supervisor.reserve_port(), plane.supervisor.reserve_port()
    text = " ".join(container["args"]).replace(container["volumeMounts"][0]["mountPath"], str(DEPLOY))
    text = text.replace(f"=:{container['ports'][0]['containerPort']}", f"=127.0.0.1:{port}")
    arguments = text.replace("127.0.0.1:10262", f"127.0.0.1:{ui_port}").split()
    kubeconfig = plane.write_kubeconfig(token=plane.service_account_token(spec["serviceAccountName"]))
    child = plane.supervisor.spawn("image", [*entry_point, *arguments, f"--kubeconfig={kubeconfig}"])
    try:
        await cluster.add(node("n1"), pod("p"))

        async def bound():
            child.check_running()
            return await cluster.node_of("p")

        assert await eventually(bound) == "n1"
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            async with aiohttp.request(
                "GET", f"http://127.0.0.1:{port}{container[probe]['httpGet']['path']}"
            ) as reply:
                assert reply.status == 200
    finally:
        child.kill()
