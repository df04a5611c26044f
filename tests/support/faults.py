"""Random faults on the way to the offline API server and back."""

import os

from muster.offline import Fate


def seeds(usual):
    """Those that MUSTER_SEEDS gives as a count or as `first:end`, if it is set."""
    wanted = os.environ.get("MUSTER_SEEDS")
    return range(*map(int, wanted.split(":"))) if wanted else usual


def random_fates(rng, rate, durations=(0.05, 0.5, 3)):
    """For `Harness.fate`: this share of calls fails or is slow, and the rest overtake each other."""

    def fate(_call):
        if rng.random() >= rate:
            return Fate.delay(rng.random() * 0.02)
        seconds = rng.choice(durations)
        return rng.choice(
            [
                Fate.refuse(rng.choice([429, 500, 503])),
                Fate.drop(after=seconds),
                Fate.lose_reply(after=seconds),
                Fate.slow_reply(seconds),
                Fate.delay(seconds),
                Fate.delay(seconds, timeout=seconds / 4),
            ]
        )

    return fate
