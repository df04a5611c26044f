"""A core that decides nothing and remembers what the shell told it."""

import json
from collections import deque

from muster.model.calls import Call, Rank
from muster.model.objects import Kind, Object

_EXEC = "client.authentication.k8s.io/v1"
PODS = Kind("v1", "Pod", "pods", Object)
NODES = Kind("v1", "Node", "nodes", Object, namespaced=False)
MAPS = Kind("v1", "ConfigMap", "configmaps", Object)
WIDGETS = Kind("example.com/v1", "Widget", "widgets", Object)

WIDGET_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
}


def create_map(name, rank=Rank.STATUS):
    return Call("POST", MAPS, "default", body={"metadata": {"name": name}}, rank=rank)


class RecordingCore:
    def __init__(self, kinds=(PODS, NODES)):
        self.kinds = kinds
        self.objects = {kind: {} for kind in kinds}
        self.current = dict.fromkeys(kinds, False)
        self.history = []
        self.views_when_ready = []  # at every step on which a real core would have scheduled
        self.view_at_lead = None
        self.calls = deque()
        self.replies = {}
        self.draining = False
        self.commit_open = False
        self._listed = {}

    @property
    def ready(self):
        return all(self.current.values())

    def names(self, kind):
        return set(self.objects[kind].values())

    def view(self):
        return {name for kind in self.kinds for name in self.names(kind)}

    def count(self, what, kind):
        return self.history.count((what, kind))

    def begin_list(self, kind):
        self.history.append(("list", kind))
        self.current[kind] = False
        self._listed[kind] = set()

    def end_list(self, kind):
        listed = self._listed.pop(kind)
        self.objects[kind] = {uid: name for uid, name in self.objects[kind].items() if uid in listed}
        self.current[kind] = True

    def put(self, kind, raw):
        metadata = json.loads(bytes(raw))["metadata"]
        self.objects[kind][metadata["uid"]] = metadata["name"]
        self._listed.get(kind, set()).add(metadata["uid"])

    def drop(self, kind, raw):
        del self.objects[kind][json.loads(bytes(raw))["metadata"]["uid"]]

    def set_current(self, kind, current):
        self.history.append(("current" if current else "behind", kind))
        self.current[kind] = current

    def set_unserved(self, kind):
        self.history.append(("unserved", kind))
        self.objects[kind] = {}
        self.current[kind] = True

    def set_namespace(self, namespace):
        self.namespace = namespace

    def lead(self):
        self.view_at_lead = self.view()

    def drain(self):
        self.draining = True

    @property
    def drained(self):
        return self.draining and not self.commit_open

    def step(self):
        if self.ready:
            self.views_when_ready.append(self.view())
        return False

    def next_deadline(self):
        return None

    def next_call(self, lowest=Rank.EVENT):
        call = min(self.calls, key=lambda call: call.rank, default=None)
        if call is None or call.rank > lowest:
            return None
        self.calls.remove(call)
        return call

    def resolve(self, call, reply):
        assert call not in self.replies
        self.replies[call] = reply


def exec_user(command, *args):
    return {"exec": {"apiVersion": _EXEC, "command": command, "args": [str(arg) for arg in args]}}


def exec_credential(token, **status):
    return json.dumps({"apiVersion": _EXEC, "kind": "ExecCredential", "status": {"token": token, **status}})
