"""Releases of one application, and an ImageRetention for them, on a real API server."""

from muster.controllers.image_retention.holders import HOLDER
from muster.sandbox.waiting import PATIENCE_SECONDS
from tests.support import condition, eventually
from tests.support.builders import manifest

POLICY = "ImageRetention/shop"


def policy(namespace="default", **spec):
    spec = {"selector": {"matchLabels": {"app": "shop"}}, **spec}
    return manifest("muster.dev/v1alpha1", "ImageRetention", "shop", namespace=namespace, spec=spec)


def image(version):
    return f"registry.test/shop:{version}"


async def release(cluster, target, version):
    containers = [{"name": "main", "image": image(version)}]
    await cluster.patch(
        target, {"spec": {"template": {"spec": {"containers": containers}}}}, type="strategic"
    )


async def kept(cluster, *versions, target=POLICY, digests=True, timeout=PATIENCE_SECONDS):
    """Waits until exactly these releases are held, by their own holders and no others."""

    async def settled():
        found = await cluster.get(target)
        images = [each for r in found.get("status", {}).get("releases", ()) for each in r["images"]]
        assert [each["image"] for each in images] == list(map(image, versions))
        assert not digests or all("digest" in each for each in images)
        assert condition(found, "Retained")["status"] == "True", found["status"]
        assert found["status"]["observedGeneration"] == found["metadata"]["generation"]
        holders = {each["metadata"]["labels"][HOLDER] for each in await cluster.list("Pod", labels=HOLDER)}
        assert holders == {each["holder"] for each in images}
        return images

    return await eventually(settled, f"releases {versions} to be kept", timeout)
