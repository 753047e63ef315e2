"""The bank in a real PostgreSQL."""

import threading

import numpy as np
import psycopg
import pytest

from speakerd.config.errors import SpeakerdError
from speakerd.models.bank.clip import Clip
from speakerd.models.bank.store import Store

SPEECH = {name: np.random.default_rng(len(name)).bytes(300_000) for name in ("Unmistakable Person", "Zoë 李")}


def fill(url):
    with Store(url) as bank:
        for name, speech in SPEECH.items():
            bank.put(name, [Clip(speech, 8000, 1)], {"model": speech[:20_000]}, ["group"], instead_of=[])


def traces(url, data, name):
    """Pieces of that speaker's speech, and their name, in the files of the server's databases."""
    with psycopg.connect(url, autocommit=True) as server:
        server.execute("CHECKPOINT")
    stored = b"".join(path.read_bytes() for path in data.glob("base/*/*") if path.is_file())
    return sum(
        piece in stored
        for piece in [name.encode(), *(SPEECH[name][at : at + 24] for at in range(0, 300_000, 10_000))]
    )


def test_forget_leaves_no_speech_in_the_data_files_even_under_a_reader(postgres):
    url, _, data = postgres
    fill(url)
    assert traces(url, data, "Unmistakable Person") > 25
    with psycopg.connect(url, autocommit=True) as reader, Store(url) as bank:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        (ending := threading.Timer(1, reader.execute, ["COMMIT"])).start()
        bank.forget(["Unmistakable Person"])
        ending.join()
        assert bank.clips("Zoë 李")[0].flac == SPEECH["Zoë 李"]
    assert (traces(url, data, "Unmistakable Person"), traces(url, data, "Zoë 李") > 25) == (0, True)


def test_a_ready_made_schema_in_an_ascii_database_serves_and_only_its_owner_can_erase(postgres):
    url, *_ = postgres
    ascii_url = url.removesuffix("postgres") + "plain"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute("CREATE DATABASE plain ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    with psycopg.connect(ascii_url, autocommit=True) as server:
        server.execute("CREATE USER tenant; CREATE USER guest; CREATE SCHEMA speakerd AUTHORIZATION tenant")
        fill(owner := ascii_url.replace("speakerd:", "tenant:"))
        server.execute(
            "GRANT ALL ON SCHEMA speakerd TO guest; GRANT ALL ON ALL TABLES IN SCHEMA speakerd TO guest"
        )
    with Store(owner) as bank:
        assert bank.ids() == sorted(SPEECH)
        bank.forget(["Zoë 李"])
    with (
        Store(ascii_url.replace("speakerd:", "guest:")) as bank,
        pytest.raises(SpeakerdError, match="traces stay"),
    ):
        bank.forget(["Unmistakable Person"])
