"""The tutorial's commands, in a real sandbox, print what the page shows."""

import os
import re
import subprocess
import sys
from functools import partial
from itertools import takewhile

import pytest

from tests.support import REPOSITORY, eventually

PAGE = (REPOSITORY / "docs" / "tutorial.md").read_text()
# These only look, so they are repeated until the cluster has caught up, as a reader would.
LOOKS = re.compile(r"kubectl get|muster (queues|jobs|explain|usage)").match
VARYING = {
    r"\d{4}-\d\d-\d\d(T[\d:]+Z?)?": "TIME",
    r"\b(\d+[ms])+\b": "AGE",
    r"(?<=-\d)-[a-z0-9]{5}\b": "-SUFFIX",
    r" +": " ",
}


def steps():
    """Each command, with its output if the page shows it. The first block starts the sandbox."""
    _, *blocks = re.findall(r"```(sh|console)\n(.*?)```", PAGE, re.DOTALL)
    for language, block in blocks:
        if language == "sh":
            yield block, None
        else:
            for each in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                yield each.split("\n", 1)


def steady(text):
    for pattern, name in VARYING.items():
        text = re.sub(pattern, name, text)
    return "\n".join(line.strip() for line in text.strip().splitlines())


def shows(shown, printed):
    """`...` on the page stands for any text."""
    return re.fullmatch(
        ".*".join(re.escape(each.strip()) for each in steady(shown).split("...")), steady(printed), re.DOTALL
    )


@pytest.fixture
def terminal(tmp_path):
    """Runs a command as the reader's second terminal would, after the exports that the sandbox printed."""
    assert re.search(r"```\w+\n(.*?)```", PAGE, re.DOTALL)[1] == "make sandbox\n"
    assert "\t$(BIN)/muster sandbox\n" in (REPOSITORY / "Makefile").read_text()
    command = sys.executable, "-m", "muster", "sandbox"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout))
            exports = "".join(re.findall(r"export .*\n", said))
            assert "KUBECONFIG=" in exports, said
            yield lambda script: subprocess.run(
                ["bash", "-eo", "pipefail", "-c", exports + script],
                cwd=tmp_path,
                env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        finally:
            sandbox.terminate()


async def test_the_tutorial(terminal):
    def check(command, shown):
        done = terminal(command)
        assert done.returncode == 0, f"$ {command}\n{done.stdout}"
        assert shown is None or shows(shown, done.stdout), f"$ {command}\n{done.stdout}\nand not\n{shown}"
        return True

    found = list(steps())
    assert sum(shown is not None for _, shown in found) > 5
    for command, shown in found:
        if LOOKS(command):
            await eventually(partial(check, command, shown), "the page's output")
        else:
            check(command, shown)
