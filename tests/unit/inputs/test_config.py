from pathlib import Path

import msgspec
import pytest

from muster.inputs import InputError, read_documents
from muster.inputs.config import load_config
from muster.model.config import Config
from tests.support import REPOSITORY

EXAMPLE = REPOSITORY / "config" / "muster.yaml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("c.yaml").write_text(text)
        return load_config(Path("c.yaml"))

    return load


def test_the_example_lists_every_key_with_its_default():
    assert load_config(EXAMPLE) == Config()
    assert read_documents(EXAMPLE)[0].value == msgspec.json.decode(msgspec.json.encode(Config()))


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n---\n", "{}", "queue:\n  # flushSeconds: 1\n"])
def test_an_empty_config_is_the_defaults(load, text):
    assert load(text) == Config()


def test_label_values_stay_as_written(load):
    selector = load("nodeSelector: {gpu: true, cuda: 12.10, role: }").node_selector
    assert selector == {"gpu": "true", "cuda": "12.10", "role": ""}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("queue:\n\n  flushSecond: 1", "3: queue.flushSecond: unknown key; did you mean 'flushSeconds'?"),
        ("scheduler_names: [a]", "1: scheduler_names: unknown key; did you mean 'schedulerNames'?"),
        ("defrag: {zzz: 1}", "1: defrag.zzz: unknown key; the keys here are movable, "),
        ("flushSecond:\n", "1: flushSecond: unknown key"),
        ("queue: {flushSeconds: 5m}", "1: queue.flushSeconds: expected a number, found the text '5m'"),
        ("queue: {flushSeconds: -1}", "1: queue.flushSeconds: expected a number > 0.0, found -1"),
        ("queue: {flushSeconds: .inf}", "1: queue.flushSeconds: expected a number, found the text '.inf'"),
        ("queue: {initialBackoffSeconds: 11}", "1: queue: maxBackoffSeconds is less than"),
        ("defrag: {movable: all}", "1: defrag.movable: expected Controlled or Never or OptIn, found"),
        ("plugins:\n  weights:\n    a: 1\n    b: -1", "4: plugins.weights.b: expected a number >= 0"),
        ('{\n"gangs": {\n"maxSize": "x"}}', "3: gangs.maxSize: expected a whole number"),
        ("metadata: {}\nkind: Pod", "2: kind: expected Config, found 'Pod'"),
        ("[1]", "1: expected a mapping, found a list"),
        ("queue: {}\n---\ngangs: {}", "3: a config file holds one document"),
        ("#" * (2 << 20), " is larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(InputError) as caught:
        load(text)
    assert str(caught.value).startswith(f"c.yaml:{message}")
