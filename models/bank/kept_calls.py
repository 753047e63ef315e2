"""The fingerprints of each speaker's latest accepted calls, by which a replay of one is recognised."""

from .schema import timestamp
from .store import Store

_KIND = "call-1"  # names the fingerprint's form
_LATE_DAYS = 60 / 86400  # by which another daemon's clock or commit may be behind


def keep_call(store: Store, speaker: str, fingerprint: bytes, most: int) -> None:
    """Within a transaction. Nothing is kept for someone who has left the bank."""
    query, added = store.database.query, timestamp(timespec="microseconds")
    if store.has(speaker):
        query("INSERT INTO fingerprints VALUES (?, ?, ?, ?)", speaker, added, _KIND, fingerprint)
        newest = f"SELECT added FROM fingerprints WHERE speaker = ? ORDER BY added DESC LIMIT {most}"
        query(f"DELETE FROM fingerprints WHERE speaker = ? AND added NOT IN ({newest})", speaker, speaker)


def follow_calls(store: Store, calls: dict[str, dict[str, bytes]], most: int, *, only_latest: bool) -> None:
    """Brings `calls` up to date. A speaker's entry is replaced whole, since another thread may be reading."""
    if not most:
        return
    query, since = store.database.query, timestamp(-_LATE_DAYS) if only_latest else ""
    stored = query("SELECT speaker, added FROM fingerprints WHERE added > ? AND kind = ?", since, _KIND)
    for speaker in () if only_latest else calls.keys() - {speaker for speaker, _ in stored}:
        del calls[speaker]
    for speaker, added in stored:
        if added not in (own := calls.get(speaker, {})):
            new = query(
                "SELECT added, data FROM fingerprints WHERE speaker = ? AND added = ?", speaker, added
            )
            calls[speaker] = dict(sorted([*own.items(), *map(tuple, new)])[-most:])
