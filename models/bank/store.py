"""The speaker bank, in SQLite or PostgreSQL.

Each speaker's enrolment speech is the truth. Voiceprints are a cache keyed by model, so a new
model or recogniser rebuilds them from the speech.
"""

import contextlib
import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from ...config.errors import NotFoundError, RefusedError, SpeakerdError
from ...config.records import Details, Event, Grade, Speaker
from ..scoring.opt_outs import OptOuts, opt_out_digest
from .cache import ModelCache, StoredSite
from .clip import LEAST_SPEECH_S, Clip, standing, total_s
from .database import open_database
from .history import Actor, add_event
from .schema import SPEAKERS_TABLES, bring_up_to_date, timestamp

_DETAILS = "quality, consent_date, consent_note, recognised, retention_days, expires, person"
_UNRECORDED, _UNCHANGED = Actor(), Details()


class Store:
    """Use in a `with` block. A missing file is made only with `create`. Each change is all or nothing."""

    def __init__(
        self, location: Path | str, actor: Actor = _UNRECORDED, *, create: bool = False, check: bool = True
    ) -> None:
        self.database, self._actor = open_database(location, create=create), actor
        self.name, self._query, self.cache = (
            self.database.name,
            self.database.query,
            ModelCache(self.database),
        )
        try:
            bring_up_to_date(self.database)
            if check:
                self.database.check(thorough=False)
        except SpeakerdError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @contextlib.contextmanager
    def _change(self) -> Iterator[None]:
        with self.database.transaction(write=True):
            yield
            self._query("UPDATE revision SET token = ?", uuid.uuid4().hex)

    def _record(self, event: str, speaker: str | None = None, detail: str | None = None) -> None:
        if (actor := self._actor).history_days:
            time = timestamp(timespec="milliseconds")
            entry = Event(time=time, event=event, interface=actor.interface, speaker=speaker, detail=detail)
            add_event(self.database, entry, actor.tenant, actor.history_days)

    def revision(self) -> str:
        """Differs after every change that a loaded gallery must follow."""
        return str(self._query("SELECT max(token) FROM revision")[0][0])

    # Speakers and their speech.

    def ids(self) -> list[str]:
        return sorted(speaker for (speaker,) in self._query("SELECT id FROM speakers"))

    def has(self, speaker: str) -> bool:
        return bool(self._query("SELECT 1 FROM speakers WHERE id = ?", speaker))

    def check_enrolled(self, speaker: str) -> None:
        if not self.has(speaker):
            raise NotFoundError(f"{speaker!r} is not enrolled; see `speakerd speakers`")

    def is_enrolling(self, speaker: str) -> bool:
        sql = "SELECT coalesce(sum(speech_s), 0) FROM clips WHERE speaker = ?"
        return bool(self._query(sql, speaker)[0][0] < LEAST_SPEECH_S)

    def speakers(self) -> list[Speaker]:
        groups, found = defaultdict[str, list[str]](list), []
        for speaker, group in sorted(self._query("SELECT speaker, name FROM members")):
            groups[speaker].append(group)
        rows = self._query(
            f"""SELECT id, coalesce(sum(speech_s), 0), count(speech_s), coalesce(max(rate), 0), updated,
            {_DETAILS} FROM speakers LEFT JOIN clips ON speaker = id GROUP BY id"""
        )
        for name, speech_s, clips, rate, updated, *details in sorted(rows):
            state, progress = standing(speech_s)
            keys = _DETAILS.replace("recognised", "last_recognised").split(", ")
            found.append(
                Speaker(
                    id=name,
                    speech_s=round(speech_s, 2),
                    clips=clips,
                    rate=rate,
                    updated=updated,
                    groups=groups[name],
                    state=state,
                    progress=progress,
                    **dict(zip(keys, details, strict=True)),
                )
            )
        return found

    def people(self) -> dict[str, str]:
        """Each speaker's entity in Home Assistant, where they have one."""
        return dict(self._query("SELECT id, person FROM speakers WHERE person IS NOT NULL"))

    def clips(self, speaker: str) -> list[Clip]:
        sql = """SELECT flac, rate, speech_s, coalesce(added, updated), source, snr_db, clipped
            FROM clips JOIN speakers ON id = speaker WHERE speaker = ? ORDER BY place"""
        return [Clip(*row) for row in self._query(sql, speaker)]

    def put(
        self,
        speaker: str,
        clips: Sequence[Clip],
        voiceprints: Mapping[str, bytes],
        groups: Collection[str] = (),
        *,
        instead_of: list[Clip],
        details: Details = _UNCHANGED,
        event: str = "enrolled",
    ) -> bool:
        """Set a speaker's clips, and add them to groups; unless someone else changed their clips first."""
        with self._change():
            self.check_consent(speaker)
            if self.clips(speaker) != instead_of:
                return False
            self._query(
                """INSERT INTO speakers (id, updated) VALUES (?, ?)
                ON CONFLICT (id) DO UPDATE SET updated = excluded.updated""",
                speaker,
                now := timestamp(),
            )
            self._query("DELETE FROM clips WHERE speaker = ?", speaker)
            if list(clips) != instead_of:
                self._query("DELETE FROM voiceprints WHERE speaker = ?", speaker)
                self._query("UPDATE speakers SET quality = NULL WHERE id = ?", speaker)
            for order, clip in enumerate(clips):
                audio = (speaker, order, clip.speech_s, clip.rate, clip.flac)
                notes = (clip.added or now, clip.source, clip.snr_db, clip.clipped)
                self._query("INSERT INTO clips VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *audio, *notes)
            for model, voiceprint in voiceprints.items():
                self.cache.put_voiceprint(speaker, model, voiceprint)
            for group in groups:
                self._join(speaker, group)
            self._set_details(speaker, details)
            self._renew(speaker)
            self._record(event, speaker, f"{total_s(clips):.1f} s of speech in all")
        return True

    def rename(self, speaker: str, new: str) -> None:
        with self._change():
            self.check_enrolled(speaker)
            self.check_consent(new)
            if self.has(new):
                raise RefusedError(f"{new!r} is enrolled already", cause="id_taken")
            sql = f"INSERT INTO speakers SELECT ?, updated, {_DETAILS} FROM speakers WHERE id = ?"
            self._query(sql, new, speaker)
            for table in SPEAKERS_TABLES:
                self._query(f"UPDATE {table} SET speaker = ? WHERE speaker = ?", new, speaker)
            self._query("DELETE FROM speakers WHERE id = ?", speaker)
            self._record("renamed", new, f"from {speaker}")

    def forget(self, speakers: Collection[str], *, opt_out: bool = False) -> None:
        with self._change():
            for speaker in set(speakers):
                groups = {*self.groups_of(speaker), *filter(None, [self._actor.tenant])}
                if opt_out:
                    self._add_opt_out(opt_out_digest(speaker), groups)
                if not (self._delete(speaker) or opt_out):
                    self.check_enrolled(speaker)
                self._record("opted_out" if opt_out else "forgotten")
        self.erase_deleted("forgotten")

    def _delete(self, speaker: str) -> bool:
        """Tells whether the bank held anything of theirs."""
        in_cohort = self._query("DELETE FROM cohorts WHERE speaker = ? RETURNING 1", speaker)
        return bool(self._query("DELETE FROM speakers WHERE id = ? RETURNING 1", speaker) or in_cohort)

    def erase_deleted(self, done: str) -> None:
        try:
            self.database.erase_deleted()
        except SpeakerdError as error:
            raise error.within(f"{done}, but traces stay until `speakerd bank rebuild`") from None

    # Consent and retention.

    def set_details(self, speaker: str, details: Details) -> None:
        with self._change():
            self.check_enrolled(speaker)
            self._record("updated", speaker, ", ".join(self._set_details(speaker, details)))

    def _set_details(self, speaker: str, details: Details) -> list[str]:
        given = {column: value for column, value in vars(details).items() if value is not None}
        if details.consent_note or details.consent_date:
            given["consent_date"] = str(given.get("consent_date", timestamp()[:10]))
        for column, value in given.items():
            self._query(f"UPDATE speakers SET {column} = ? WHERE id = ?", value or None, speaker)
        if details.retention_days is not None:
            self._renew(speaker)
        return list(given)

    def copy_details(self, source: Speaker) -> None:
        """From another bank, with the same end of their retention."""
        values = [
            getattr(source, key) for key in _DETAILS.replace("recognised", "last_recognised").split(", ")
        ]
        assignments = ", ".join(f"{column} = coalesce(?, {column})" for column in _DETAILS.split(", "))
        with self._change():
            self._query(f"UPDATE speakers SET {assignments} WHERE id = ?", *values, source.id)

    def set_quality(self, speaker: str, grade: Grade) -> None:
        self._query("UPDATE speakers SET quality = ? WHERE id = ?", grade, speaker)

    def _renew(self, speaker: str) -> None:
        """Their retention period starts again."""
        for (days,) in self._query("SELECT retention_days FROM speakers WHERE id = ?", speaker):
            self._query("UPDATE speakers SET expires = ? WHERE id = ?", days and timestamp(days), speaker)

    def note_recognised(self, speaker: str, time: str) -> None:
        self._query("UPDATE speakers SET recognised = ? WHERE id = ?", time, speaker)
        self._renew(speaker)

    def expire(self) -> int:
        """Drops old history, and forgets those whose retention period is over. Gives their number."""
        now, overdue = timestamp(), "SELECT id FROM speakers WHERE expires <= ?"
        if self._query("SELECT 1 FROM history WHERE expires <= ? LIMIT 1", now):
            with contextlib.suppress(SpeakerdError):  # a bank that can only be read hides them all the same
                self._query("DELETE FROM history WHERE expires <= ?", now)
        if not self._query(overdue, now):
            return 0
        with self._change():
            for (speaker,) in (expired := self._query(overdue, now)):
                self._delete(speaker)
                self._record("expired")
        self.erase_deleted("a retention period has ended")
        return len(expired)

    def check_consent(self, speaker: str) -> None:
        if self._query("SELECT 1 FROM opt_outs WHERE digest = ?", opt_out_digest(speaker)):
            raise RefusedError(
                f"{speaker!r} has opted out; if they now agree, run `speakerd bank opt-in`", cause="opted_out"
            )

    def _add_opt_out(self, digest: str, groups: Collection[str]) -> None:
        sql = "INSERT INTO opt_outs VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._query(sql, digest, json.dumps(sorted(groups)))

    def opt_outs(self) -> OptOuts:
        rows = self._query("SELECT digest, groups FROM opt_outs")
        return {digest: json.loads(groups or "[]") for digest, groups in rows}

    def add_opt_outs(self, opt_outs: OptOuts) -> None:
        with self._change():
            for digest, groups in opt_outs.items():
                self._add_opt_out(digest, groups)

    def opt_in(self, speaker: str) -> None:
        with self._change():
            if not self._query("DELETE FROM opt_outs WHERE digest = ? RETURNING 1", opt_out_digest(speaker)):
                raise NotFoundError(f"{speaker!r} has not opted out")
            self._record("opted_in")

    # Groups.

    def groups(self) -> dict[str, set[str]]:
        groups = defaultdict(set)
        for group, speaker in sorted(self._query("SELECT name, speaker FROM members")):
            groups[group].add(speaker)
        return dict(groups)

    def groups_of(self, speaker: str) -> set[str]:
        return {group for (group,) in self._query("SELECT name FROM members WHERE speaker = ?", speaker)}

    def _join(self, speaker: str, group: str) -> None:
        self._query("INSERT INTO members VALUES (?, ?) ON CONFLICT DO NOTHING", speaker, group)

    def set_membership(self, group: str, speakers: Collection[str], *, is_member: bool) -> None:
        with self._change():
            for speaker in speakers:
                self.check_enrolled(speaker)
                self._query("DELETE FROM members WHERE speaker = ? AND name = ?", speaker, group)
                if is_member:
                    self._join(speaker, group)
                self._record("joined" if is_member else "left", speaker, group)

    # What models keep here.

    def cache_voiceprint(self, speaker: str, model: str, voiceprint: bytes, made_from: list[Clip]) -> None:
        """Unless the speaker's clips have changed meanwhile."""
        with self._change():
            if self.clips(speaker) == made_from:
                self.cache.put_voiceprint(speaker, model, voiceprint)

    def note_use(self, model: str) -> None:
        """Keeps this model's voiceprints, and drops those of models that nobody uses any more."""
        if self.cache.needs_tidying(model):
            with (
                contextlib.suppress(SpeakerdError),
                self.database.transaction(write=True),
            ):  # it may be read-only
                self.cache.note_use(model)
                self.cache.drop_models(but=model, only_unused=True)

    def drop_other_models(self, model: str) -> None:
        with self._change():
            self.cache.drop_models(but=model, only_unused=False)
        self.database.erase_deleted()

    def set_site(self, model: str, feed: str, site: StoredSite | None) -> None:
        with self._change():
            if site:
                barred = self.opt_outs()
                cohort = {
                    name: each for name, each in site.cohort.items() if opt_out_digest(name) not in barred
                }
                site = replace(site, cohort=cohort)
            self.cache.set_site(model, feed, site)
            self._record("calibrated" if site else "uncalibrated", detail=feed)
