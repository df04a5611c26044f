"""Runs Workloads: a PodGroup and its pods for each attempt."""

from muster.controllers.workloads.controller import Workloads

__all__ = ["Workloads"]
