"""Makes an API server that cannot resize suspended Jobs look, through the proxy, like one that can."""

import copy

from muster.framework import STRATEGIC_PATCH
from muster.offline.patches import patched
from tests.support import condition
from tests.support.proxy import Response, failure


def allow_resizing(proxy, cluster):
    """The proxy keeps each accepted template itself, and shows it in every version from then on."""
    templates = {}

    def show(value):
        for job in value.get("items") or [value.get("object", value)]:
            metadata = job.get("metadata", {})
            for generation, template in templates.get(metadata.get("uid"), ()):
                if "spec" in job and metadata["generation"] >= generation:
                    job["spec"]["template"] = template

    async def resize(request, forward):
        body = request.json
        change = body["spec"].pop("template")
        job = await cluster.request("GET", request.path.partition("?")[0])
        show(job)
        status = job["status"]
        stopped = "startTime" not in status or (condition(job, "Suspended") or {}).get("status") == "True"
        if not (job["spec"]["suspend"] and stopped and not status.get("active")):
            return Response(422, failure(422, "spec.template: field is immutable"))
        request.json = body
        if request.dry_run:
            return await forward(request)
        template = patched(copy.deepcopy(job), {"spec": {"template": change}}, STRATEGIC_PATCH)["spec"][
            "template"
        ]
        versions = templates.setdefault(job["metadata"]["uid"], [])
        versions.append((job["metadata"]["generation"] + 1, template))
        response = await forward(request)
        if response.status != 200:
            versions.pop()
        return response

    proxy.rewrite("*", "^/apis/batch/v1/.*jobs", response=show)
    proxy.intercept(
        "PATCH", "/jobs/", resize, where=lambda request: "template" in request.json.get("spec", {})
    )
