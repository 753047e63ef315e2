"""The bank's tables, as the steps that lead from an empty database to each format.

A new bank takes the same steps as an old one, so the two cannot differ. Never change a released step.
"""

from datetime import UTC, datetime, timedelta

from ...config.errors import SpeakerdError
from .database import Database

_SPEAKER = "speaker TEXT NOT NULL REFERENCES speakers ON DELETE CASCADE"


def _added(table: str, *columns: str) -> list[str]:
    return [f"ALTER TABLE {table} ADD COLUMN {column}" for column in columns]


_FORMAT_1 = [
    "CREATE TABLE revision (token TEXT NOT NULL)",
    "INSERT INTO revision VALUES ('')",
    "CREATE TABLE speakers (id TEXT PRIMARY KEY, updated TEXT NOT NULL)",
    f"""CREATE TABLE clips ({_SPEAKER}, place INTEGER NOT NULL, speech_s DOUBLE PRECISION NOT NULL,
        rate INTEGER NOT NULL, flac BYTEA NOT NULL, PRIMARY KEY (speaker, place))""",
    f"""CREATE TABLE voiceprints ({_SPEAKER}, model TEXT NOT NULL, checksum BIGINT NOT NULL,
        data BYTEA NOT NULL, PRIMARY KEY (speaker, model))""",
    f"CREATE TABLE members ({_SPEAKER}, name TEXT NOT NULL, PRIMARY KEY (speaker, name))",
    "CREATE TABLE opt_outs (digest TEXT PRIMARY KEY)",
    """CREATE TABLE sites (model TEXT NOT NULL, feed TEXT NOT NULL, fit TEXT NOT NULL,
        PRIMARY KEY (model, feed))""",
    """CREATE TABLE cohorts (model TEXT NOT NULL, feed TEXT NOT NULL, speaker TEXT NOT NULL,
        data BYTEA NOT NULL, FOREIGN KEY (model, feed) REFERENCES sites ON DELETE CASCADE)""",
]

_FORMAT_2 = [
    *_added("speakers", "quality TEXT", "consent_date TEXT", "consent_note TEXT", "recognised TEXT"),
    *_added("speakers", "retention_days INTEGER", "expires TEXT", "person TEXT"),
    "CREATE INDEX speakers_by_expiry ON speakers (expires)",
    # A clip without a date is as old as its speaker's last change. Filling that in would rewrite all audio.
    *_added("clips", "added TEXT", "source TEXT", "snr_db DOUBLE PRECISION", "clipped DOUBLE PRECISION"),
    *_added("opt_outs", "groups TEXT"),  # a JSON list of those that the speaker was in
    "CREATE TABLE models (id TEXT PRIMARY KEY, used TEXT NOT NULL)",
    "INSERT INTO models SELECT DISTINCT model, '' FROM voiceprints",
    # Of accepted calls. An enrolment's fingerprint is cached with its voiceprint.
    f"CREATE TABLE fingerprints ({_SPEAKER}, added TEXT NOT NULL, kind TEXT NOT NULL, data BYTEA NOT NULL)",
    "CREATE INDEX fingerprints_by_speaker ON fingerprints (speaker)",
    "CREATE INDEX fingerprints_by_date ON fingerprints (added, kind, speaker)",
    """CREATE TABLE history (time TEXT NOT NULL, event TEXT NOT NULL, interface TEXT NOT NULL,
        speaker TEXT REFERENCES speakers ON DELETE CASCADE, feed TEXT, stream TEXT, session TEXT,
        decision TEXT, reason TEXT, score DOUBLE PRECISION, threshold DOUBLE PRECISION, model TEXT,
        detail TEXT, tenant TEXT, expires TEXT NOT NULL)""",
    *(
        f"CREATE INDEX history_by_{each} ON history ({each})"
        for each in ("time", "speaker", "stream", "expires")
    ),
]

_STEPS = (_FORMAT_1, _FORMAT_2)
FORMAT_VERSION = len(_STEPS)
SPEAKERS_TABLES = ("clips", "voiceprints", "members", "fingerprints", "history", "cohorts")  # that name one


def timestamp(days: float = 0, *, timespec: str = "seconds") -> str:
    """Now, or so many days from now. All times in the bank are like this, and so sort as text."""
    return (datetime.now(UTC) + timedelta(days)).isoformat(timespec=timespec)


def bring_up_to_date(database: Database) -> None:
    """Makes an empty database a bank, or migrates an older one, in one transaction."""
    if (version := database.format_version()) is None or version < FORMAT_VERSION:
        if version:
            database.check(thorough=False)  # a damaged bank is left as it is
        try:
            with database.transaction(write=True):
                if (version := database.format_version()) is None:
                    database.initialise()
                for statement in (each for step in _STEPS[version or 0 :] for each in step):
                    database.query(statement)
                database.set_format_version(version := max(version or 0, FORMAT_VERSION))
        except SpeakerdError as error:
            context = f"the bank has format {version}, and must be written to once, to upgrade it"
            raise (error.within(context) if version else error) from None
    if version > FORMAT_VERSION:
        raise SpeakerdError(
            f"{database.name} has format {version}, and this speakerd reads {FORMAT_VERSION}; upgrade it"
        )
