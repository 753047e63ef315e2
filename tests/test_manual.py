"""The manual says what is true."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from speakerd.cli.main import speakerd as commands
from speakerd.config import messages
from speakerd.config.loading import load_settings
from support.processes import free_port, speakerd
from support.speech import by_phone, save, synthetic

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())
    ]


def command_lines(pages=PAGES):
    lines = [line.removeprefix("uv run ") for block in blocks("sh", pages) for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("speakerd ")]


def run_python(program):
    return subprocess.check_output([sys.executable, "-c", program], timeout=30, text=True)


def test_the_readmes_commands_and_the_python_example_run(start, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPEAKERD_BANK", str(tmp_path / "bank"))
    monkeypatch.setenv("SPEAKERD_EMBEDDED_PORT", str(port))
    save(synthetic("slt", "enrol"), tmp_path / "alice.wav")
    save(by_phone(synthetic("slt")), tmp_path / "call.wav")
    output = ""
    for words in command_lines(PAGES[:1]):
        if words[-1] == "&":
            start(*words[:-1]).wait_for_log("connected to")
        elif words != ["demo"]:  # which has a test of its own
            result = speakerd(*words)
            assert result.returncode == 0, result
            output += result.stdout
    assert "call.wav: alice" in output
    assert "final  alice: accept" in output
    (example,) = blocks("python", [ROOT / "docs/protocol.md"])
    assert run_python(example.replace("1883", str(port))).startswith("accept")


def test_the_library_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(synthetic("slt", "enrol"), tmp_path / "alice.wav")
    save(by_phone(synthetic("slt")), tmp_path / "call.wav")
    examples = blocks("python", [ROOT / "docs/library.md"])
    assert list(map(run_python, examples)) == ["accept\n", "alice []\n"]
    assert len(blocks("python")) == len(examples) + 1, "a Python example is not run by any test"


@pytest.mark.parametrize("words", command_lines(), ids=" ".join)
def test_each_command_in_the_manual_parses(words):
    command, words = commands, [word for word in words if word != "&"]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert not command.make_context("speakerd", words).args


def test_each_setting_in_the_manual_is_valid(tmp_path):
    for block in blocks("toml"):
        (tmp_path / "speakerd.toml").write_text(block)
        assert load_settings(tmp_path / "speakerd.toml").model_fields_set == tomllib.loads(block).keys()


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page, anchor)


@pytest.mark.parametrize("kind", messages.PUBLIC)
def test_the_schemas_are_those_of_the_message_classes(kind):
    assert json.loads(
        (ROOT / f"docs/schemas/{kind.__name__.lower()}.json").read_text()
    ) == messages.json_schema(kind)
