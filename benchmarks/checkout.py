"""A copy of muster to measure: this one, or another to compare it with."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from benchmarks.scenarios import Manifest
from muster.sandbox.api import Api
from muster.sandbox.bundled import read_manifests
from muster.sandbox.processes import Child
from muster.sandbox.scheduler import Scheduler


@dataclass(frozen=True)
class Checkout:
    name: str
    root: Path
    python: Path

    api_version: ClassVar[str] = "muster.dev/v1alpha1"
    queue_label: ClassVar[str] = "muster.dev/queue"

    @classmethod
    def at(cls, root: Path) -> "Checkout":
        root = root.resolve()
        return cls(f"muster in {root.name}", root, root / ".venv/bin/python")

    def crds(self) -> list[Manifest]:
        return read_manifests(sorted(self.root.glob("manifests/crds/*.yaml")))

    async def run(self, api: Api) -> Scheduler:
        muster = Scheduler(api.plane, python=self.python)
        await muster.start()
        return muster

    async def start(self, api: Api) -> list[Child]:
        return [(await self.run(api)).child]


THIS = Checkout("muster", Path(__file__).resolve().parents[1], Path(sys.executable))
