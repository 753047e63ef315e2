"""Recordings, folders and names as people really have them. ffmpeg makes the files."""

import json
import os
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imsave

from speakerd.cli.main import speakerd as commands
from speakerd.config.errors import SpeakerdError
from speakerd.dsp.audio.files import find_recordings, read_recording
from speakerd.library.bank import Bank
from speakerd.models.bank.store import Store
from speakerd.models.streaming.files import recognise
from support.processes import SPEAKERD, json_lines, one_line_error, speakerd
from support.speech import VOICES, by_phone, call, excerpt, hear_to_end, save, synthetic

TELEPHONE = "highpass=300,aresample=8000"
SAVED_AS = {
    "u8.wav": "-c:a pcm_u8",
    "s24-extensible.wav": "-c:a pcm_s24le -ar 96000",
    "s32.wav": "-c:a pcm_s32le -ar 44100",
    "float.WAV": "-c:a pcm_f32le -ar 22050",
    "double.wav": "-c:a pcm_f64le -ar 11025",
    "mulaw.wav": "-c:a pcm_mulaw -ar 8000",
    "alaw.wav": "-c:a pcm_alaw -ar 8000",
    "gsm.wav": "-c:a libgsm_ms -ar 8000",
    "x.flac": "-ar 48000 -ac 2",
    "x.mp3": "-ar 44100 -ac 2",
    "mp3-named.wav": "-f mp3",
    "latin-1-title.wav": "-metadata title=Zo\udceb",
    "x.opus": "",
    "x.ogg": "",
    "x.m4a": "-ar 44100",
    "x.webm": "",
    "x.ulaw": "-f mulaw -ar 8000",
    "x.alaw": "-f alaw -ar 8000",
    "x.sln": "-f s16le -ar 8000",
    "x.slin": "-f s16le -ar 8000",
    "x.wav49": "-f wav -c:a libgsm_ms -ar 8000",
    "x.sln16": "-f s16le -ar 16000",
    "x.sln48": "-f s16le -ar 48000",
    "x.ul": "-ar 8000",
    "x.AL": "-f alaw -ar 8000",
    "x.gsm": "-ar 8000",
    "x.g722": "",
    "x.mov": "",
    "x.mkv": "",
    "left-silent.wav": "-af pan=stereo|c1=c0",
    "inverted.wav": "-af pan=stereo|c0=c0|c1=-1*c0",
    "surround.wav": "-ac 6",
    "quiet.wav": "-af volume=-40dB",
    "clipped.wav": "-af volume=12dB",
    "offset.wav": "-af volume=0.3,dcshift=0.4",
    "late.wav": "-af adelay=45s",
    "phone-at-16.wav": f"-af {TELEPHONE},aresample=16000",
    "phone-at-48.wav": f"-af {TELEPHONE},aresample=48000",
}


@pytest.fixture(scope="module")
def clean(people, tmp_path_factory):
    voice = people.says("ann")
    soundfile.write(
        path := tmp_path_factory.mktemp("clean") / "ann.wav",
        voice.samples * 0.9 / np.abs(voice.samples).max(),
        16000,
    )
    return path


def decide(path, scorer, channel=None):
    (report,) = recognise([read_recording(path, channel)], scorer, every_claim=True)
    return report.naming.speaker, report.recognition().verified


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_gives_the_decision_of_the_clean_one(name, clean, scorer, needs, tmp_path):
    needs("ffmpeg")
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", clean, *SAVED_AS[name].split(), tmp_path / name], check=True
    )
    assert decide(tmp_path / name, scorer) == ("ann", ["ann"])
    assert find_recordings(tmp_path) == [tmp_path / name]


def test_sphere_and_placeholder_lengths(clean, scorer, tmp_path):
    soundfile.write(tmp_path / "x.sph", *soundfile.read(clean), format="NIST")
    assert decide(tmp_path / "x.sph", scorer) == ("ann", ["ann"])
    data = clean.read_bytes()
    for length in (
        b"\xff\xff\xff\xff",
        b"\x00\x00\x00\x80",
        bytes(4),
    ):  # ffmpeg, arecord, a recorder that crashed
        (tmp_path / "piped.wav").write_bytes(data[:4] + length + data[8:40] + length + data[44:])
        assert np.array_equal(read_recording(tmp_path / "piped.wav").samples, read_recording(clean).samples)


def test_standard_input(clean, real_bank):
    result = subprocess.run(
        [SPEAKERD, "identify", "--bank", real_bank, "-"], input=clean.read_bytes(), capture_output=True
    )
    assert result.stdout.startswith(b"-: ann (")


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_a_pipe_may_hold_a_format_that_needs_seeking(pipe, clean, real_bank, needs, tmp_path):
    needs("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-i", clean, memo := tmp_path / "memo.m4a"], check=True)
    result = subprocess.run(
        [SPEAKERD, "identify", "--bank", real_bank, pipe], input=memo.read_bytes(), capture_output=True
    )
    assert result.stdout.decode().startswith(f"{pipe}: ann (")


def test_an_endless_pipe_is_refused(monkeypatch):
    monkeypatch.setattr("speakerd.dsp.audio.files._MAX_PIPED_BYTES", 3 << 20)
    with (
        subprocess.Popen("yes", stdout=subprocess.PIPE) as yes,
        pytest.raises(SpeakerdError, match="limited"),
    ):
        read_recording(Path(f"/dev/fd/{yes.stdout.fileno()}"))


def test_each_empty_file_or_folder_gets_one_line_and_the_rest_are_done(bank, tmp_path):
    empty = [tmp_path / f"x.{suffix}" for suffix in ("wav", "mp3", "ulaw", "sln16", "gsm", "m4a", "opus")]
    for path in empty:
        path.touch()
    (folder := tmp_path / "folder").mkdir()
    result = speakerd("identify", "--bank", bank, "--json", folder, *empty, VOICES / "slt-call.opus")
    assert (result.returncode, [line["speaker"] for line in json_lines(result)]) == (2, ["slt"])
    for path, line in zip([folder, *empty], result.stderr.splitlines(), strict=True):
        assert str(path) in line
        assert "is empty" in line or "holds no audio" in line


def test_an_unreadable_file_is_told_what_to_try(clean, tmp_path):
    (raw := tmp_path / "x.raw").write_bytes(clean.read_bytes()[44:])
    with pytest.raises(SpeakerdError, match=r"name raw samples .*\.sln16"):
        read_recording(raw)


@pytest.mark.parametrize("second", ["", "-ac 2 -ar 44100", "-i cover.png -map 0 -map 1 -c:v copy"])
def test_mp3s_joined_with_cat_are_read_whole(clean, scorer, needs, second, tmp_path):
    needs("ffmpeg")
    imsave(tmp_path / "cover.png", np.random.default_rng(0).random((200, 200, 3)))
    for name, options in (("1.mp3", ""), ("2.mp3", second)):
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", clean, *options.split(), name], cwd=tmp_path, check=True
        )
    (joined := tmp_path / "joined.mp3").write_bytes(
        b"".join((tmp_path / f"{n}.mp3").read_bytes() for n in "12")
    )
    recording = read_recording(joined)
    assert len(recording.samples) / recording.rate == pytest.approx(20, abs=0.5)
    assert decide(joined, scorer) == ("ann", ["ann"])


@pytest.mark.parametrize("suffix", ["mp3", "m4a", "flac"])
def test_a_damaged_frame_is_passed_over(clean, scorer, needs, suffix, tmp_path):
    needs("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-i", clean, path := tmp_path / f"x.{suffix}"], check=True)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 200] = b"\xff" * 200
    path.write_bytes(data)
    assert decide(path, scorer) == ("ann", ["ann"])


def test_a_file_with_seconds_of_damage_is_refused(clean, needs, tmp_path):
    needs("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-i", clean, path := tmp_path / "x.m4a"], check=True)
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = b"\x55" * (len(data) // 2 - len(data) // 3)
    path.write_bytes(data)
    with pytest.raises(SpeakerdError, match="damaged"):
        read_recording(path)


def test_linked_folders_are_searched_once(tmp_path):
    for name in ("calls/a.wav", "disk/b.wav", "calls/lost+found/c.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "calls/old").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/back").symlink_to(tmp_path / "calls")
    assert find_recordings(tmp_path / "calls") == [tmp_path / "calls/a.wav", tmp_path / "calls/old/b.wav"]


def test_a_folder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    (locked := tmp_path / "locked").mkdir()
    scandir = os.scandir

    def refusing(path):  # permissions would not stop root
        if Path(path) == locked:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert find_recordings(tmp_path) == [locked]


@pytest.mark.parametrize("take_turns", [False, True])
def test_two_voices_on_two_channels_need_a_choice(people, scorer, tmp_path, take_turns):
    ann, bob, gap = people.says("ann").samples, people.says("bob").samples, np.zeros(480000 * take_turns)
    soundfile.write(path := tmp_path / "legs.wav", np.column_stack([np.r_[ann, gap], np.r_[gap, bob]]), 16000)
    with pytest.raises(SpeakerdError, match="--channel"):
        read_recording(path)
    assert [decide(path, scorer, channel)[0] for channel in (1, 2)] == ["ann", "bob"]
    with pytest.raises(SpeakerdError, match="no channel 3"):
        read_recording(path, 3)


def test_a_playlist_in_disguise_opens_nothing(clean, tmp_path):
    (tmp_path / "real.wav").symlink_to(clean)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(SpeakerdError, match="cannot"):
        read_recording(tmp_path / "list.wav")


def test_a_folder_with_clutter_and_broken_files(bank, tmp_path):
    (folder := tmp_path / "calls/deep").mkdir(parents=True)
    for name in (".DS_Store", "._A.WAV", "A.txt", "Thumbs.db", "empty.wav", "broken.mp3"):
        (folder / name).write_bytes(b"" if name == "empty.wav" else b"\0\x05\x16\x07 not audio")
    save(synthetic("slt"), folder / "A.WAV")
    result = speakerd("identify", "--bank", bank, "--json", folder.parent)
    assert (result.returncode, [line["speaker"] for line in json_lines(result)]) == (2, ["slt"])
    assert [
        name in line
        for name, line in zip(("broken.mp3", "empty.wav"), result.stderr.splitlines(), strict=True)
    ] == [True, True]
    result = speakerd("enroll", "--bank", tmp_path / "new", "--from-dir", folder.parent)
    faults = [line for line in result.stderr.splitlines() if "warning: deep" not in line]
    assert (result.returncode, result.stdout[:13], len(faults)) == (2, "enrolled deep", 2)


NAMES = ["Zoë", "李雷", "O'Brien", "007", "a/b", "+", "#", "[bold]x[/]", "'); DROP TABLE clips;--"]


async def test_names_stay_text(daemon, client, tmp_path):
    bank = tmp_path / "bank"
    (from_macos := tmp_path / "people" / unicodedata.normalize("NFD", "Zoë")).mkdir(parents=True)
    save(synthetic("slt", "enrol"), from_macos / "a.wav")
    speakerd("enroll", "--bank", bank, "--from-dir", from_macos.parent)
    list(Bank(bank).enroll_all({name: [excerpt(synthetic("rms", "enrol"), 0, 10)] for name in NAMES[1:]}))
    assert [line["id"] for line in json_lines(speakerd("speakers", "--bank", bank, "--json"))] == sorted(
        NAMES
    )
    listing = speakerd("speakers", "--bank", bank, env={"FORCE_COLOR": "1"}).stdout
    assert all(name in listing for name in NAMES)
    assert "\x1b" not in listing
    assert len({line.replace("李雷", "....").index(" s of speech") for line in listing.splitlines()}) == 1
    with Store(bank) as store:  # each in a group of their own, as they all have one voice
        for at, name in enumerate(NAMES):
            store.set_membership(str(at), [name], is_member=True)
    daemon(bank, feed=json.dumps({str(at): {"group": str(at)} for at in range(len(NAMES))}))
    for at, name in enumerate(NAMES):
        await call(client, "call", by_phone(synthetic("rms" if at else "slt")), name, speed=100, feed=str(at))
    heard = await hear_to_end(client, len(NAMES))
    assert {(each.claim, each.decision) for each in heard.verifications if each.final} == {
        (name, "accept") for name in NAMES
    }
    assert "printable" in one_line_error(
        speakerd("verify", "--bank", bank, "a\x1b[2J", VOICES / "slt-call.opus")
    )


def every_command(group=commands, path=()):
    yield path, group
    for name, command in getattr(group, "commands", {}).items():
        yield from every_command(command, (*path, name))


def test_every_help_has_an_example_that_parses():
    for path, command in every_command():
        words = command.epilog.split("speakerd ", 1)[1].split()
        assert tuple(words[: len(path)]) == path
        command.make_context("speakerd", words[len(path) :])
