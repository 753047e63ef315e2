import re
import tomllib
from importlib.resources import files

import pytest

from speakerd.config.broker import Broker
from speakerd.config.errors import SpeakerdError
from speakerd.config.loading import load_settings
from speakerd.config.settings import Settings

EXAMPLE = files("speakerd.config").joinpath("speakerd.toml").read_text()


@pytest.fixture
def from_toml(tmp_path):
    def load(text, **flags):
        (tmp_path / "speakerd.toml").write_bytes(text.encode())
        return load_settings(tmp_path / "speakerd.toml", **flags)

    return load


def test_the_example_has_every_setting_at_its_default(from_toml, monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME")
    uncommented = re.sub(r"(?m)^#(?=\S)", "", EXAMPLE)
    assert tomllib.loads(uncommented).keys() == Settings.model_fields.keys()
    shown, defaults = from_toml(uncommented), from_toml(EXAMPLE)
    assert defaults == Settings()
    for name, default in defaults:
        explanation = re.search(rf"((?:# .*\n)+)(?:#\S.*\n)*?#\[*{name}\b", EXAMPLE)[1]
        assert getattr(shown, name) == default or (not default and "Unset" in explanation), name


def test_flags_beat_variables_which_beat_the_file(from_toml, monkeypatch):
    monkeypatch.setenv("SPEAKERD_PREFIX", "variable")
    monkeypatch.setenv("SPEAKERD_INSTANCE", "variable")
    settings = from_toml('prefix = "file"\ninstance = "file"\nmax_streams = 7', prefix="flag", instance=None)
    assert (settings.prefix, settings.instance, settings.max_streams) == ("flag", "variable", 7)


def test_relative_paths_start_from_the_file(from_toml, tmp_path):
    assert from_toml('bank = "voices/bank"').bank == tmp_path / "voices/bank"


def test_a_file_saved_on_windows_reads_the_same(from_toml):
    assert from_toml('\ufeffprefix = "home/voice"\r\n\r\nmax_streams = 7\r\n').prefix == "home/voice"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('recognizer = "adapted"', "did you mean 'recogniser'"),
        ("false_accept_rate = 5", "bad setting false_accept_rate"),
        ('prefix = "a/#"', "without / \\+ or #"),
        ('broker = "http://example"', "mqtt://"),
        ('instance = ""', "bad setting instance"),
        ('feeds = ["a/b"]', "bad setting feeds"),
        ('features = "mfcc"', "bad setting features"),
        ('feed.a.group = ""', "bad setting feed.a.group"),
        ("max_streams 3", "not valid TOML"),
    ],
)
def test_a_bad_setting_names_its_cause(from_toml, text, cause):
    with pytest.raises(SpeakerdError, match=cause):
        from_toml(text)


def test_a_misspelt_variable_is_an_error_but_a_foreign_one_is_not(monkeypatch):
    monkeypatch.setenv("SPEAKERD_SERVICE_HOST", "set by Kubernetes")
    assert load_settings() == Settings()
    monkeypatch.setenv("SPEAKERD_BROKR", "mqtt://127.0.0.1")
    with pytest.raises(SpeakerdError, match="did you mean SPEAKERD_BROKER"):
        load_settings()


def test_a_password_is_never_shown():
    broker = Broker.from_url("mqtt://ann:p%40ss@[::1]:1884")
    assert (broker.password, str(broker)) == ("p@ss", "mqtt://[::1]:1884")
    assert "p@ss" not in repr(broker)
    with pytest.raises(SpeakerdError) as error:
        load_settings(broker="mqtt://ann:secret@host:port")
    assert "secret" not in str(error.value)
