"""`speakerd model`, against a local stand-in for the hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from speakerd.config.settings import installed_neural_model
from speakerd.models.scoring.installation import FILE, REPOSITORY
from support.processes import speakerd
from support.speech import VOICES


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    for name in ("XDG_DATA_HOME", "HF_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


@pytest.fixture
def hub(monkeypatch):
    """Serves `data` as the model, but only `sent` bytes of it."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_found = server.data and self.path == f"/{REPOSITORY}/resolve/main/{FILE}"
            self.send_response(200 if is_found else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(server.data).hexdigest()}"')
            self.send_header("Content-Length", str(len(server.data) if is_found else 0))
            self.end_headers()
            return is_found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(server.data[: server.sent])
                server.data = server.data if server.sent is None else b""

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.sent = b"", None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def identified(bank, *options, **env):
    result = speakerd("identify", "--json", "--bank", bank, *options, VOICES / "slt-call.opus", env=env)
    assert result.returncode == 0, result
    line = json.loads(result.stdout)
    return line["speaker"], line["turns"][0]["model"].rpartition("-")[0], line["threshold"]


@pytest.mark.slow
def test_a_download_is_used_by_every_command_until_it_is_turned_off_or_removed(hub, bank, neural_model):
    enrol = ("enroll", "--bank", bank, "slt", VOICES / "slt-enrol.opus")
    assert "speakerd model install" in speakerd(*enrol).stdout
    assert (
        "speakerd model install" in speakerd("identify", "--bank", bank, "--recogniser", "neural", "x").stderr
    )
    hub.data = neural_model.read_bytes()
    assert "installed CAM++" in speakerd("model", "install").stdout
    assert list(installed_neural_model().parent.iterdir()) == [installed_neural_model()]
    assert identified(bank)[:2] == ("slt", "adapted+campplus")
    assert identified(bank, "--recogniser", "neural")[:2] == ("slt", "neural+campplus")
    assert identified(bank, SPEAKERD_NEURAL_MODEL="off")[:2] == ("slt", "adapted")
    assert "model install" not in speakerd(*enrol).stdout
    assert [speakerd("model", "remove").returncode for _ in range(2)] == [0, 2]
    assert identified(bank)[:2] == ("slt", "adapted")


@pytest.mark.parametrize("fault", ["missing", "partial", "junk", "a junk file", "no file"])
def test_a_failed_install_says_one_line_and_changes_nothing(hub, tmp_path, fault):
    installed_neural_model().parent.mkdir(parents=True)
    installed_neural_model().write_bytes(b"the former model")
    (tmp_path / "junk").write_bytes(junk := b"junk" * 10000)
    hub.data, hub.sent = b"" if fault == "missing" else junk, 1000 if fault == "partial" else None
    options = {"a junk file": ["--from", tmp_path / "junk"], "no file": ["--from", tmp_path / "absent"]}
    result = speakerd("model", "install", *options.get(fault, []), env={"HF_HUB_DISABLE_PROGRESS_BARS": "1"})
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result
    assert [each.read_bytes() for each in installed_neural_model().parent.iterdir()] == [b"the former model"]


@pytest.mark.slow
def test_a_model_is_known_by_what_it_computes_and_another_gets_more_caution(bank, neural_model, tmp_path):
    data = neural_model.read_bytes()
    (tmp_path / "same.onnx").write_bytes(data.replace(b"Chinese-English", b"English-Chinese"))
    # Without this key, sherpa-onnx leaves the mean in the features.
    (tmp_path / "other.onnx").write_bytes(data.replace(b"feature_normalize_type", b"feature_normalize_typo"))
    assert "installed CAM++" in speakerd("model", "install", "--from", tmp_path / "same.onnx").stdout
    *_, usual = identified(bank)
    assert "cautious" in speakerd("model", "install", "--from", tmp_path / "other.onnx").stdout
    _, model, cautious = identified(bank)
    assert (model, cautious > usual + 1) == ("adapted+other", True)
