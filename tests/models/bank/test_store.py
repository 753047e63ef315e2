"""The bank on disk: privacy, damage, crashes and other versions."""

import contextlib
import resource
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from speakerd.config.errors import SpeakerdError
from speakerd.config.settings import Settings
from speakerd.models.bank.clip import MAX_SPEECH_S, Clip, merge_clips
from speakerd.models.bank.history import Actor
from speakerd.models.bank.schema import FORMAT_VERSION
from speakerd.models.bank.store import Store
from speakerd.models.bank.transfer import import_bank
from speakerd.models.bank.voiceprints import read_gallery
from speakerd.models.scoring.model import load_model
from support.processes import SPEAKERD, json_lines, one_line_error, speakerd
from support.speech import VOICES

FIXTURES = Path(__file__).parents[2] / "banks"


def run_sql(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(sql)


def contents(path):
    with Store(path) as bank:
        return {speaker.id: (bank.clips(speaker.id), speaker.groups) for speaker in bank.speakers()}


def test_forget_leaves_no_trace_and_an_opt_out_holds(tmp_path):
    bank, name = tmp_path / "new/bank", "Unmistakable Person"
    with Store(bank, create=True) as opened:  # enough rows for SQLite to move them between pages
        for index in range(300):
            speaker = name if index == 150 else f"Unmistakable {index * 7919 % 1000}"
            opened.put(
                speaker,
                [Clip(f"speech of {speaker};".encode() * 40, 8000, 1)],
                {"m": b"1"},
                ["g"],
                instead_of=[],
            )
    speakerd("enroll", "--bank", bank, "--replace", name, VOICES / "slt-enrol.opus")
    flac = contents(bank)[name][0][0].flac
    assert flac[20000:20032] in bank.read_bytes()
    run_sql(bank, "PRAGMA secure_delete = OFF; CREATE TABLE stale AS SELECT * FROM clips; DROP TABLE stale")

    assert speakerd("forget", "--bank", bank, "--opt-out", name).returncode == 0
    assert list(bank.parent.iterdir()) == [bank]
    assert not any(trace in bank.read_bytes() for trace in (name.encode(), flac[20000:20032], flac[100:132]))
    assert (stat.S_IMODE(bank.stat().st_mode), stat.S_IMODE(bank.parent.stat().st_mode)) == (0o600, 0o700)
    assert "opted out" in one_line_error(speakerd("enroll", "--bank", bank, name, VOICES / "slt-enrol.opus"))
    assert speakerd("bank", "opt-in", "--bank", bank, name).returncode == 0
    with Store(bank) as opened:
        opened.check_consent(name)


def test_a_slow_writer_undoes_neither_a_later_enrolment_nor_an_opt_out(bank):
    before, late = contents(bank), [Clip(b"late", 8000, 1)]
    with Store(bank) as opened:
        assert not opened.put("slt", late, {}, instead_of=[])
        opened.forget(["nobody"], opt_out=True)
        with pytest.raises(SpeakerdError, match="opted out"):
            opened.put("nobody", late, {}, instead_of=[])
    assert contents(bank) == before


def test_the_oldest_clips_make_way():
    clips = [Clip(bytes([at]), 8000, MAX_SPEECH_S / 2.5) for at in range(5)]
    assert merge_clips(clips[:4], [clips[1], clips[4]]) == [clips[3], clips[1], clips[4]]


def test_export_and_import_keep_everything_and_overwrite_nothing(bank, tmp_path):
    export, other = tmp_path / "export", tmp_path / "other"
    speakerd("bank", "group", "--bank", bank, "acme", "slt")
    speakerd("forget", "--bank", bank, "--opt-out", "awb")
    assert speakerd("bank", "export", "--bank", bank, export).returncode == 0
    assert (contents(export), stat.S_IMODE(export.stat().st_mode)) == (contents(bank), 0o600)
    assert "there already" in one_line_error(speakerd("bank", "export", "--bank", bank, export))

    speakerd("enroll", "--bank", other, "rms", VOICES / "awb-enrol.opus")
    before = contents(other)
    assert "rms was left out" in one_line_error(speakerd("bank", "import", "--bank", other, export))
    assert contents(other) == contents(bank) | before
    assert speakerd("bank", "import", "--bank", other, "--replace", export).returncode == 0
    assert contents(other) == contents(bank)
    assert "opted out" in one_line_error(
        speakerd("enroll", "--bank", other, "awb", VOICES / "awb-enrol.opus")
    )


def test_an_import_never_leaves_an_enrolled_speaker_without_a_voiceprint(bank, tmp_path, monkeypatch):
    export, settings, lacking = Path(shutil.copy(bank, tmp_path / "export")), Settings(bank=bank), []
    speakerd("enroll", "--bank", export, "--replace", "rms", VOICES / "rms-call.opus")
    model, store = load_model(settings), Store.put

    def watched(opened, *arguments, **options):
        is_stored = store(opened, *arguments, **options)
        lacking.append(read_gallery(opened, model).lacking)
        return is_stored

    monkeypatch.setattr(Store, "put", watched)
    assert import_bank(export, settings.bank, Actor(), model, replace=True)[1] == []
    assert (lacking, contents(bank)) == ([[], [], []], contents(export))


def overwrite_pages(path):
    data = bytearray(path.read_bytes())
    data[8192:40960] = np.random.default_rng(0).bytes(32768)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: run_sql(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), "upgrade"),
        (lambda path: run_sql(path, "PRAGMA application_id = 7"), "not a speakerd bank"),
        (lambda path: path.write_bytes(path.read_bytes()[:300_000]), "malformed"),
        (overwrite_pages, "damaged|malformed"),
    ],
)
def test_a_newer_foreign_or_damaged_bank_is_refused_untouched(bank, broker, spoil, cause):
    spoil(bank)
    before = bank.read_bytes()
    for arguments in (
        ["enroll", "new", VOICES / "slt-call.opus"],
        ["run", "--broker", broker.url],
        ["bank", "rebuild"],
    ):
        error = one_line_error(speakerd(*arguments, "--bank", bank))
        assert any(word in error for word in cause.split("|"))
    assert bank.read_bytes() == before


def test_check_names_damage_and_rebuild_mends_a_voiceprint(bank):
    run_sql(bank, "UPDATE voiceprints SET data = zeroblob(length(data)) WHERE speaker = 'rms'")
    for arguments in (["bank", "check"], ["identify", VOICES / "rms-call.opus"]):
        assert "bank rebuild" in one_line_error(speakerd(*arguments, "--bank", bank))
    assert speakerd("bank", "rebuild", "--bank", bank).returncode == 0
    assert "is whole" in speakerd("bank", "check", "--bank", bank).stdout
    run_sql(bank, "UPDATE clips SET flac = substr(flac, 1, 9000) WHERE speaker = 'awb'")
    assert "awb: a stored clip is damaged" in one_line_error(speakerd("bank", "check", "--bank", bank))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_bank_of_each_format_opens_whole_under_todays_model(version, tmp_path):
    bank = shutil.copy(FIXTURES / f"format-{version}.sqlite", tmp_path)
    lines = json_lines(
        speakerd("identify", "--bank", bank, "--json", VOICES / "slt-call.opus", VOICES / "rms-call.opus")
    )
    assert [line["speaker"] for line in lines] == ["Zoë", "rms"]
    assert {name: groups for name, (_, groups) in contents(Path(bank)).items()} == {
        "Zoë": ["family"],
        "rms": [],
    }
    assert "opted out" in one_line_error(speakerd("enroll", "--bank", bank, "awb", VOICES / "awb-call.opus"))


WRITER = """
import itertools, os, sys, time
from pathlib import Path
from speakerd.models.bank.store import Store
from speakerd.models.bank.clip import Clip
with Store(Path(sys.argv[1])) as bank:
    for count in itertools.count():
        name = f"{os.getpid()}-{count}"
        bank.put(name, [Clip(bytes(100_000), 8000, 1)] * 3, {"model": bytes(20_000)}, instead_of=[])
        print(name, flush=True)
        time.sleep(0.002)  # or the other writer never gets a turn
"""


def test_kill_9_in_the_middle_of_writing_loses_nothing_acknowledged(bank):
    random, acknowledged = np.random.default_rng(0), []
    for _ in range(4):
        writers = [
            subprocess.Popen([sys.executable, "-P", "-c", WRITER, bank], stdout=subprocess.PIPE, text=True)
            for _ in range(2)
        ]
        acknowledged += [writer.stdout.readline().strip() for writer in writers[:1]]
        for writer in writers:
            time.sleep(random.uniform(0, 0.05))
            writer.kill()
            acknowledged += writer.communicate()[0].split()
    with Store(bank) as opened:
        opened.database.check(thorough=True)
        written = {speaker.id: speaker.clips for speaker in opened.speakers() if "-" in speaker.id}
        assert set(acknowledged) <= written.keys() == opened.cache.checksums("model").keys()
        assert set(written.values()) == {3}


@pytest.mark.slow
def test_kill_9_during_enroll_loses_nothing_acknowledged(bank, tmp_path):
    for index in range(30):
        (tmp_path / f"people/p{index}").mkdir(parents=True)
        (tmp_path / f"people/p{index}/a.opus").symlink_to(VOICES / "kal16-call.opus")
    for delay_s in np.random.default_rng(1).uniform(0, 0.3, 3):
        command = [SPEAKERD, "enroll", "--bank", bank, "--from-dir", tmp_path / "people", "--replace"]
        enrolling = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        first = enrolling.stdout.readline()
        time.sleep(delay_s)
        enrolling.kill()
        acknowledged = {
            line.split()[1].rstrip(":") for line in [first, *enrolling.communicate()[0].splitlines()]
        }
        assert acknowledged <= contents(bank).keys()
    assert speakerd("bank", "check", "--bank", bank).returncode == 0


def test_two_writers_adding_to_one_speaker_both_count(tmp_path):
    command = [SPEAKERD, "enroll", "--bank", tmp_path / "bank", "slt"]
    writers = [
        subprocess.Popen([*command, VOICES / f"slt-{use}.opus"], stdout=subprocess.DEVNULL)
        for use in ("enrol", "call")
    ]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(contents(tmp_path / "bank")["slt"][0]) == 2


def test_a_disk_that_fills_up_leaves_the_bank_as_it_was(bank):
    before, limit = contents(bank), bank.stat().st_size + 20_000

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = speakerd("enroll", "--bank", bank, "slt", VOICES / "slt-call.opus", preexec_fn=fill_up)
    assert "slt was not enrolled: cannot use the bank" in one_line_error(result)
    assert contents(bank) == before
    assert speakerd("bank", "check", "--bank", bank).returncode == 0
