import codecs
import io
import json
from pathlib import Path

import pytest

from muster.inputs import InputError, read_documents, read_objects
from muster.inputs.documents import parse_documents
from muster.inputs.text import read_text

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "café"}}
YAML = "# a pod\napiVersion: v1\nkind: Pod\nmetadata:\n  name: café\n"
JSON = json.dumps(POD, indent="\t", ensure_ascii=False)


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def objects(content):
    Path("f").write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_objects([Path("f")]))


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_and_line_ends_read_alike(text, newline, encoding):
    assert [d.value for d in objects(text.replace("\n", newline).encode(encoding))] == [POD]


def text_of(data):
    Path("f").write_bytes(data)
    return read_text(Path("f"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text", ["", "a", "{}", "é", "#\xa0", "n: ½° 🙂🚀\n", "# ─────\n", "# coding: cp1252\nn: é", "\x1b\x01é"]
)
def test_short_or_odd_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert text_of(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["#é", "{}\nn: é\n", "# €5\nkind: Config\n", "# ©®™ ½°\n"])
def test_short_windows_text_is_not_taken_for_utf_16(text):
    assert text_of(text.encode("cp1252")) == text


def test_a_comment_in_another_code_page_does_no_harm():
    assert text_of("# 設定、です\na: 1\n".encode("shift_jis")).endswith("\na: 1\n")


@pytest.mark.parametrize(
    "content",
    [
        f"---\n{YAML}---\n# empty\n---\n{{}}\n---\n{YAML}...\n",
        YAML.encode("utf-8-sig") + codecs.BOM_UTF8 + b"---\n" + YAML.encode(),
        JSON + JSON,
        f"{json.dumps(POD)}\n{json.dumps(POD)}\n",
        f"{JSON}\n---\n{JSON}",
        f"[{JSON}, {JSON}]",
        json.dumps({"kind": "List", "items": [POD, {"kind": "List", "items": [POD]}, {"kind": "List"}]}),
        json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": POD["metadata"]}] * 2}),
    ],
)
def test_every_way_to_hold_two_objects(content):
    assert [d.value for d in objects(content)] == [POD, POD]


def test_directories_and_standard_input(monkeypatch):
    Path("d/sub").mkdir(parents=True)
    for name in ("b.yml", "sub/c.JSON", "notes.txt", ".hidden.yaml", "kustomization.yaml"):
        Path("d", name).write_text(JSON)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(YAML.encode("utf-16"))))
    assert [d.source for d in read_objects([Path("d"), Path("-")])] == ["d/b.yml", "d/sub/c.JSON", "<stdin>"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[2026-01-02T03:04:05Z, 1:30, =, 1Gi, '1']", ["2026-01-02T03:04:05Z", "1:30", "=", "1Gi", "1"]),
        (
            "[1e3, .5, 0x10, 0644, 1_000, -3, yes, Off, ~]",
            [1000.0, 0.5, 16, 420, 1000, -3, True, False, None],
        ),
        ("[!!str 1, !!int '2', 1e999, .nan]", ["1", 2, "1e999", ".nan"]),
        ("{1: a, on: b}", {"1": "a", "on": "b"}),
        ("labels: {a: 1.10, b: yes, c: 007}", {"labels": {"a": "1.10", "b": "yes", "c": "007"}}),
        ("matchExpressions: [{values: [1]}]", {"matchExpressions": [{"values": ["1"]}]}),
        ("taints: [{value: true, n: 1}]", {"taints": [{"value": "true", "n": 1}]}),
        (
            "[&a {x: 1, z: 1}, &b {x: 2, w: 2}, {z: 3, <<: [*a, *b]}]",
            [{"x": 1, "z": 1}, {"x": 2, "w": 2}, {"x": 1, "z": 3, "w": 2}],
        ),
    ],
)
def test_yaml_values(text, value):
    assert parse_documents(text, "f")[0].value == value


ALIAS_BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
ALIAS_TOWER = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: [1\nc: 2", "f:3: invalid YAML: did not find expected ',' or ']'"),
        ("```yaml\na: 1\n```", "f:1: invalid YAML: this line is a Markdown fence"),
        ('{\n// note\n"a": 1}', "f:2: invalid JSON: it has a comment"),
        ("a:\n\tb: 1", "f:2: invalid YAML: a tab is used for indentation"),
        ("a:\n\xa0\xa0b: 1", r"f:2: the key '\xa0\xa0b' has a non-breaking"),
        ("é: 1\nb: \x1b", "f:2: invalid YAML: control characters"),
        ("a:\xa01\nb: 2", "f:1: invalid YAML: a non-breaking space follows the colon"),
        (YAML + YAML, "f:7: the key 'apiVersion' appears twice; is a --- line missing"),
        ('{"a": {"a": 1},\n"a": 2}', "f:2: the key 'a' appears twice"),
        ('{"a": 1,\n"b" 2}', "f:2: invalid JSON: Expecting ':'"),
        ('{"a": [1,\n', "f:2: invalid JSON: the text ends too soon"),
        ('{"a": ' + "9" * 5000 + "}", "f:1: a number has too many digits"),
        ("a: {{ .Values.x }}", "f:1: a key must be text; is this a template"),
        ("a: !!python/name:os.system x", "f:1: the tag tag:yaml.org,2002:python/name:os.system is not"),
        ("a: &a [*a]", "f:1: the alias *a has no complete anchor"),
        ("a: {<<: 1}", "f:1: << merges only mappings"),
        ("NAME READY\nweb 1/1", "f:1: expected a Kubernetes object, found the text"),
        (YAML + "---\n\napiVersion: v1", "f:8: this object has no kind"),
        ("kind: List\nitems:\n- 3", "f:3: items[0]: expected a Kubernetes object, found 3"),
        (b"\x1f\x8b\x08\x00", "f: is compressed or binary"),
        (b"\x7fELF" + bytes(12), "f: is compressed or binary"),
        (b"\x89PNG\r\n\x1a\n\0", "f: is compressed or binary"),
        (codecs.BOM_UTF16_LE + b"a\0b", "f: is not valid UTF-16"),
        ("[" * 1_000_000, "f:1: nested more than 100 levels deep"),
        ("[" * 101 + "]" * 101, "f:1: nested more than 100 levels deep"),
        ("a: " + "[" * 1_000_000, "f:1: nested more than 100 levels deep"),
        ("- " * 1_000_000, "f:1: nested more than 100 levels deep"),
        (ALIAS_TOWER, "f:101: nested more than 100 levels deep"),
        (ALIAS_BOMB, "f:9: aliases expand to more than 256 MiB"),
    ],
    ids=lambda value: ascii(value[:25]),
)
def test_bad_input_is_one_line_with_its_place(content, message):
    with pytest.raises(InputError) as caught:
        objects(content)
    assert str(caught.value).startswith(message)
    assert str(caught.value).isprintable()


def test_files_that_are_missing_or_too_large():
    with pytest.raises(InputError, match=r"^no\\nfile: cannot be read: No such file"):
        read_documents(Path("no\nfile"))
    with Path("huge").open("wb") as sparse:
        sparse.truncate(5 << 30)
    with pytest.raises(InputError, match="larger than the limit of 4 GiB"):
        read_documents(Path("huge"))


def test_an_error_points_into_a_list():
    listed = {"kind": "List", "items": [POD, {**POD, "spec": {"containers": [{}, {"name": "here"}]}}]}
    as_json = json.dumps(listed, indent=1)
    for text in (as_json, f"{YAML}---\n# read as YAML\n{as_json}"):
        line = text[: text.index("here")].count("\n") + 1
        error = objects(text)[-1].error("bad", "spec", "containers", 1, "name", "absent")
        assert str(error) == f"f:{line}: items[1].spec.containers[1].name.absent: bad"
