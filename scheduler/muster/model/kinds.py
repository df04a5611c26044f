"""The kinds that the core itself reads or writes."""

from muster.model.node import Node
from muster.model.objects import Kind, Object
from muster.model.pod import Pod

POD = Kind("v1", "Pod", "pods", Pod)
NODE = Kind("v1", "Node", "nodes", Node, namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", Object, namespaced=False)
EVENT = Kind("events.k8s.io/v1", "Event", "events", Object)
