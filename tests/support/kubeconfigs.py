"""Kubeconfig files."""

import json


def kubeconfig(path, user, server="https://127.0.0.1:1", context="c", cluster=None):
    config = {
        "current-context": context,
        "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        "clusters": [{"name": context, "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": context, "user": user}],
    }
    path.write_text(json.dumps(config))
    return str(path)
