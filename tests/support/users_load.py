"""Users, limits and the usage account in the simulation of every feature."""

import random
from collections import Counter

from muster.framework import to_amounts
from muster.offline import values
from tests.support.jobs import MAX_EXEC_TIME
from tests.support.operators import record
from tests.support.quotas import charge
from tests.support.usage import BY_USAGE, USER, stored_seconds

# No unit needs more, and a borrowing queue has room for more.
_CPUS_PER_USER = 6
_DEFAULT_SECONDS = 150
# What a crash may cost each CPU: the time since the last write, which faults may have put off.
_LOST_SECONDS = 60


class Users:
    """Make it before any pod is bound. It counts usage itself, from the API server's pods."""

    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"users {seed}")
        self._running, self._used, self._at_risk = {}, Counter(), Counter()
        self._ended, self._timed_out = [], Counter()
        sim._observers.append(self._observe)

    def set_up(self):
        rng = self._rng
        for queue in self._sim.list("ClusterQueue"):
            limits = {
                "perUser": {"cpu": _CPUS_PER_USER},
                "defaultRunSeconds": _DEFAULT_SECONDS,
                "minRunSeconds": 3,
                "priorityClasses": [f"priority-{value}" for value in (0, 10, 100)],
                "budget": {"resourceHours": {"cpu": 10_000}},
            }
            chosen = {name: limit for name, limit in limits.items() if rng.random() < 0.6}
            self._sim.patch(queue, {"spec": {"limits": chosen, **(BY_USAGE if rng.random() < 0.7 else {})}})
        for cohort in self._sim.list("Cohort"):
            self._sim.patch(cohort, {"spec": BY_USAGE if rng.random() < 0.5 else {}})

    def signed(self, manifests):
        """As admission policy would leave one unit's manifests."""
        user = self._rng.choice(["ann", "ann", "bob", "cy"])
        for each in manifests:
            metadata = each["metadata"]
            metadata["annotations"] = {**metadata.get("annotations", {}), USER: user}
        return manifests

    def crashed(self):
        self._at_risk.update(self._cpus(self._running.values()))
        self._at_risk.update(
            self._cpus(each for at, each in self._ended if at > self._sim.now - _LOST_SECONDS)
        )

    def check_the_end(self):
        """Once nothing runs. A late watch or a slow bind makes a pod seem to run a little longer."""
        stored = stored_seconds(self._sim, "user")
        assert stored == stored_seconds(self._sim, "user", kinds=["UsageRecord"])
        slack = self._cpus(each for _, each in self._ended)
        for user in stored.keys() | self._used.keys():
            least = self._used[user] - self._at_risk[user] * _LOST_SECONDS - 5 * slack[user] - 1
            most = self._used[user] + 10 * slack[user] + 10
            assert least <= stored.get(user, 0) <= most, (user, stored, self._used)

    @staticmethod
    def _cpus(runs):
        total = Counter()
        for user, cpus, _ in runs:
            total[user] += cpus
        return total

    def _withdraw_if_out_of_time(self, job):
        """Or it would stay suspended to the end."""
        if (
            record(job).get("ranSeconds", 0) >= _DEFAULT_SECONDS
            and MAX_EXEC_TIME in job["metadata"]["labels"]
        ):
            self._withdraw(job)

    def _withdraw_if_run_again(self, pod):
        """A Job that is not admitted whole replaces pods that run out of time, up to its backoffLimit."""
        owner = values.controller_of(pod)
        if owner and owner["kind"] == "Job" and pod["status"].get("reason") == "DeadlineExceeded":
            self._timed_out[name := f"Job/{owner['name']}"] += 1
            if self._timed_out[name] > 4:
                self._withdraw(name)

    def _withdraw(self, job):
        self._sim.clock.after(0, lambda: self._sim.find(job) and self._sim.delete(job))

    def _observe(self, change):
        if change.new and change.kind != values.POD and "labels" in change.new["metadata"]:
            self._withdraw_if_out_of_time(change.new)
        if change.kind != values.POD or not change.last["spec"].get("nodeName") or not charge(change.last):
            return
        pod, now = change.last, self._sim.now
        uid = pod["metadata"]["uid"]
        if change.new and not values.is_finished(pod):
            cpus = sum(to_amounts(each["resources"]["requests"])["cpu"] for each in pod["spec"]["containers"])
            user = pod["metadata"]["annotations"].get(USER, "default")
            self._running.setdefault(uid, (user, cpus / 1000, now))
        elif run := self._running.pop(uid, None):
            self._used[run[0]] += run[1] * (now - run[2])
            self._ended.append((now, run))
            self._withdraw_if_run_again(pod)
