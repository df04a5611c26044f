"""Batch Jobs: admitted whole while suspended, shrunk to fit, and preempted by suspending them again."""

from muster.controllers.jobs.plugin import Jobs
from muster.controllers.jobs.report import summary

__all__ = ["Jobs", "summary"]
