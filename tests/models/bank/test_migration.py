"""From bank format 1, in SQLite and in PostgreSQL."""

import contextlib
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from speakerd.models.bank import schema
from speakerd.models.bank.database import open_database
from speakerd.models.bank.store import Store
from support.processes import json_lines, speakerd
from support.speech import VOICES

FORMAT_1 = Path(__file__).parents[2] / "banks/format-1.sqlite"
COLUMNS = {
    "speakers": "id, updated",
    "clips": "speaker, place, speech_s, rate, flac",
    "voiceprints": "speaker, model, checksum, data",
    "members": "speaker, name",
    "opt_outs": "digest",
}

# Dies just before the statement that begins with the second argument.
KILLED = """
import os, signal, sys
from pathlib import Path
from speakerd.models.bank.database import Database
from speakerd.models.bank.store import Store
query = Database.query
def dying(database, sql, *values):
    if sql.startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return query(database, sql, *values)
Database.query = dying
Store(sys.argv[1] if "://" in sys.argv[1] else Path(sys.argv[1]))
"""


def state(location):
    """Its format, the width of a table that gains columns, and all that format 1 holds."""
    with contextlib.closing(open_database(location, create=False)) as database:
        rows = {
            table: sorted(database.query(f"SELECT {names} FROM {table}")) for table, names in COLUMNS.items()
        }
        return database.format_version(), len(database.query("SELECT * FROM clips")[0]), rows


@pytest.fixture(params=["sqlite", "postgres"])
def old_bank(request, tmp_path, monkeypatch):
    copy = Path(shutil.copy(FORMAT_1, tmp_path))
    if request.param == "sqlite":
        return copy
    url = request.getfixturevalue("postgres")[0]
    with monkeypatch.context() as patch, contextlib.closing(open_database(url, create=True)) as database:
        patch.setattr(schema, "_STEPS", schema._STEPS[:1])
        patch.setattr(schema, "FORMAT_VERSION", 1)
        schema.bring_up_to_date(database)
        for table, rows in state(copy)[2].items():
            for row in rows:
                database.query(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
    return url


def test_a_migration_that_is_killed_half_way_changes_nothing_and_the_next_is_whole(old_bank):
    before = state(old_bank)
    assert before[:2] == (1, 5)
    for statement in ("CREATE TABLE models", "CREATE INDEX history_by_expires"):
        killed = subprocess.run([sys.executable, "-P", "-c", KILLED, old_bank, statement])
        assert (killed.returncode, state(old_bank)) == (-signal.SIGKILL, before)

    opening = [subprocess.Popen([sys.executable, "-P", "-c", KILLED, old_bank, "never"]) for _ in range(2)]
    assert [each.wait() for each in opening] == [0, 0]
    assert state(old_bank) == (2, 9, before[2])
    (clip,) = json_lines(speakerd("clips", "--bank", old_bank, "Zoë", "--json"))
    assert (clip["added"], clip["quality"]) == (before[2]["speakers"][0][1], None)
    assert speakerd("rename", "--bank", old_bank, "Zoë", "Zoe").returncode == 0
    assert (
        speakerd(
            "enroll", "--bank", old_bank, "Zoe", VOICES / "slt-call.opus", "--retention-days", "9"
        ).returncode
        == 0
    )
    with Store(old_bank) as store:
        assert [(each.id, each.groups, each.retention_days) for each in store.speakers()] == [
            ("Zoe", ["family"], 9),
            ("rms", [], None),
        ]
        assert len(store.database.query("SELECT DISTINCT model FROM voiceprints")) == 1


def test_importing_an_old_export_leaves_it_as_it_was(tmp_path):
    export = Path(shutil.copy(FORMAT_1, tmp_path))
    assert "imported 2" in speakerd("bank", "import", "--bank", tmp_path / "new", export).stdout
    assert export.read_bytes() == FORMAT_1.read_bytes()
