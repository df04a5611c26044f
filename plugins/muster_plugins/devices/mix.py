"""What free room is worth to the work that a cluster has lately seen. Room is in thousandths of a device."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from muster.framework import Counts, Scores

WHOLE = 1000
# How many pods each gap may choose from. With far fewer it only shuns gaps, as best fit does; with far more
# it trusts every gap to be filled, and breaks into whole devices too soon.
_OFFERS = 64
_COMMONEST_SHARES = 32
# The part of their worth that idle devices lose for a pod that needs more of them than the node has.
_TOO_FEW = 0.2
_SHARPNESS = 8


class Sample(NamedTuple):
    """Requests that are alike."""

    pods: int
    devices: int
    # By the model of a device that suits them, how much of it they take.
    shares: Mapping[int, int]
    cpu: float
    memory: float


class Mix:
    def __init__(self, samples: Sequence[Sample], models: int, most_devices: int) -> None:
        pods = sum(sample.pods for sample in samples)
        gaps = []
        for model in range(models):
            shares = Counter[int]()
            for sample in samples:
                if model in sample.shares:
                    shares[sample.shares[model]] += sample.pods
            gaps.append(_expected_fill(shares, pods))
        # By model and then by what is left of a device.
        self.gaps: Scores = np.concatenate(gaps)

        asked = [s.pods * s.devices * sum(s.shares.values()) / len(s.shares) for s in samples]
        total = max(sum(asked), 1)
        self._cpu_each = sum(sample.pods * sample.cpu for sample in samples) / total
        self._memory_each = sum(sample.pods * sample.memory for sample in samples) / total

        idle = np.arange(most_devices + 1)
        self._too_few = np.zeros(len(idle))
        for sample, amount in zip(samples, asked, strict=True):
            if sample.devices > 1 and min(sample.shares.values()) == WHOLE:
                self._too_few += _TOO_FEW * amount / total * WHOLE * idle * (idle < sample.devices)

    def worth(self, gaps: Scores, idle: Counts, cpu: Scores, memory: Scores) -> Scores:
        """Of nodes with this much in their `gaps`, this many idle devices, and this CPU and memory free."""
        # How many times the CPU or memory would fall short, were the gaps filled with average pods.
        short = gaps * np.maximum(
            self._cpu_each / np.maximum(cpu, 1), self._memory_each / np.maximum(memory, 1)
        )
        # Pods differ from the average, so the limit sets in gradually.
        usable: Scores = gaps / (1 + short**_SHARPNESS) ** (1 / _SHARPNESS)
        return usable - self._too_few[idle]


def _expected_fill(shares: Counter[int], pods: int) -> Scores:
    """By the size of a gap, how much would fill it if it met `_OFFERS` pods and took those that paid."""
    fill = np.zeros(WHOLE + 1)
    if not shares:
        return fill
    sizes, counts = np.array(shares.most_common(_COMMONEST_SHARES)).T
    after = np.arange(WHOLE + 1) - sizes[:, None]
    gain = np.where(after >= 0, sizes[:, None], -np.inf)
    after = np.maximum(after, 0)
    # Rarer shares are left out, and the rest stand in for them.
    chances = counts * (shares.total() / counts.sum() / pods)
    for _ in range(_OFFERS):
        fill += np.einsum("s,sg->g", chances, np.maximum(gain + fill[after] - fill, 0))
    return fill
