"""What a simulation's JobReports say."""

import msgspec

from muster.model.job_report import JobReport


def rows(sim, namespace="default"):
    """By name. Make the simulation with `job_reports=True`."""
    found = msgspec.convert(sim.get(f"JobReport/{namespace}/muster"), JobReport).unpack()
    by_name = {row.name: row for row in found}
    assert len(by_name) == len(found), "a job has two rows"
    return by_name
