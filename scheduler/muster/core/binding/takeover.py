"""Taking over the commits that another process left open.

A bind that it sent may still land, on any node. So nobody is placed until the binds of all are void.
"""

from collections.abc import Sequence

from muster.core.binding.commit import Commit
from muster.core.runtime.tasks import Tasks
from muster.framework.binding import Intent
from muster.model.kinds import POD

# The API server gives up on a request by then, so a pod that cannot be fenced holds up nobody for longer.
_LONGEST_REQUEST_SECONDS = 60


async def take_over(commits: Sequence[tuple[Commit, Intent]], tasks: Tasks) -> None:
    fenced: list[Commit] = []
    gathering = True
    # No pod has this key, so only a fenced commit ends the wait.
    signal = f"takeover {id(fenced)}"

    async def fence(commit: Commit, intent: Intent) -> None:
        await commit.fence(intent)
        if gathering:
            fenced.append(commit)
            tasks.changed(POD, signal)
        else:
            await commit.resume()

    for commit, intent in commits:
        tasks.spawn(fence(commit, intent))
    await tasks.until(lambda: len(fenced) == len(commits), POD, signal, timeout=_LONGEST_REQUEST_SECONDS)
    gathering = False
    # If room has gone, what is left is for the commits that would have to be rolled back without it.
    for commit in sorted(fenced, key=lambda commit: not commit.has_bound):
        tasks.start(commit.resume())
