"""Manifests as plain dicts, with no I/O. They live in the sandbox, since the demo uses them too."""

from muster.sandbox.builders import *  # noqa: F403
from muster.sandbox.runtime import EXIT_CODE, RUN_SECONDS, STOP_CODE, STOP_SECONDS  # noqa: F401
