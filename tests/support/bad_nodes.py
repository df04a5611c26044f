"""Nodes that fail their pods, and what muster makes of them."""

import json

FAULT = "sandbox.muster.dev/fault"


def with_fault(fault):
    return {"metadata": {"annotations": {FAULT: fault}}}


def stored_suspects(sim):
    lease = sim.find("Lease/muster-system/muster-suspect-nodes")
    faults = json.loads(lease["metadata"]["annotations"]["muster.dev/suspect-nodes"]) if lease else []
    return sorted({each["node"] for each in faults if not each.get("excused") and sim.now < each["until"]})
