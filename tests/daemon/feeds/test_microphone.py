"""Through real PortAudio."""

import contextlib
import os
import re

import numpy as np
import pytest

from speakerd.daemon.child import child_process
from speakerd.dsp.audio.files import Recording
from support.microphone import SoundCards
from support.processes import json_lines, one_line_error, speakerd
from support.speech import hear_until, joined, next_payload
from support.wire import mqtt


@pytest.fixture
def cards(tmp_path):
    return SoundCards(tmp_path)


async def test_a_microphone_is_heard_lost_and_heard_again(daemon, real_bank, broker, client, people, cards):
    async with mqtt(broker) as watcher:
        await watcher.subscribe("speakerd/room/local/mic/available")
        with cards.plugged_in(joined(people.says("bob"), 2)):
            daemon(real_bank, mic="default", env=cards.env)
            heard = await hear_until(client, lambda heard: heard.turns and heard.turns[-1].speaker)
        assert (set(heard.names), heard[-1].feed, heard[-1].stream) == ({"bob"}, "local", "mic")
        assert [await next_payload(watcher, "#") for _ in range(2)] == [b"online", b"offline"]
        await hear_until(client, lambda heard: ("ended", "microphone_lost") in heard.states)
        with cards.plugged_in(people.says("ann")):
            assert await next_payload(watcher, "#") == b"online"
            assert (await hear_until(client, lambda heard: heard.names)).names == ["ann"]


async def test_several_microphones_by_name_with_a_chosen_channel(
    start, real_bank, broker, client, people, cards, tmp_path
):
    (config := tmp_path / "speakerd.toml").write_text(
        'mic = { hall = "default", kitchen = "array" }\nfeed.local.channel = 2'
    )
    hall, kitchen = (
        Recording(np.column_stack([people.says("dan").samples, people.says(name).samples]).ravel(), 16000)
        for name in ("ann", "bob")
    )
    with cards.plugged_in(hall, channels=2), cards.plugged_in(kitchen, "usb_array", channels=2):
        start("run", "--config", config, "--bank", real_bank, "--broker", broker.url, env=cards.env)
        heard = await hear_until(client, lambda heard: heard.of("hall").names and heard.of("kitchen").names)
    assert (set(heard.of("hall").names), set(heard.of("kitchen").names)) == ({"ann"}, {"bob"})


def test_enrolment_from_the_microphone(bank, people, cards):
    with cards.plugged_in(people.enrols("ann"), speed=10):
        assert speakerd("enroll", "--bank", bank, "ann", "--mic", env=cards.env).returncode == 0
    (line,) = json_lines(speakerd("identify", "--bank", bank, "--json", people.folder("ann") / "test-0.opus"))
    assert line["speaker"] == "ann"


FIXED_RATE = """
import sounddevice
check = sounddevice.check_input_settings
def refusing(*device, samplerate):
    check(*device, samplerate=0.1 if samplerate == 16000 else samplerate)
sounddevice.check_input_settings = refusing
"""


def test_a_microphone_that_refuses_16_khz_is_heard_at_its_own_rate(
    real_bank, broker, people, cards, tmp_path
):
    """ALSA's virtual devices take any rate, so the refusal is simulated."""
    (tmp_path / "sitecustomize.py").write_text(FIXED_RATE)
    with cards.plugged_in(people.says("ann"), speed=20):
        result = speakerd(
            "doctor",
            "--bank",
            real_bank,
            "--broker",
            broker.url,
            "--mic",
            env=cards.env | {"PYTHONPATH": str(tmp_path)},
        )
    assert "ok    microphone: 'default' at 44100 Hz" in result.stdout


def test_a_missing_microphone_is_a_clear_error(bank, cards):
    result = speakerd("enroll", "--bank", bank, "ann", "--mic", "nothing", env=cards.env)
    assert re.search(r"cannot open the microphone 'nothing': \w", one_line_error(result))


async def test_a_child_that_dies_as_it_is_stopped_is_not_lost(caplog):
    for _ in range(20):
        async with child_process("keyword") as child:
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # noqa: ASYNC222 - dead, not yet reaped
        assert (child.returncode, caplog.messages) == (0, [])
