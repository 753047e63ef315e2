"""A speaker bank, and all that a program can do with one."""

import contextlib
import copy
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from datetime import datetime
from itertools import batched
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, Self

from ..config.errors import NotFoundError, RefusedError, SpeakerdError
from ..config.loading import load_settings
from ..config.messages import (
    Message,
    Verification,
    WatchlistMatch,
    checked,
    checked_claim,
    speaker_id,
    utc_text,
)
from ..config.records import ClipInfo, Details, Enrolment, Event, Match, Speaker
from ..config.settings import Settings
from ..config.topics import check_level
from ..dsp.audio.files import Recording
from ..models.bank.history import Actor, Search, find_events
from ..models.bank.journal import Journal
from ..models.bank.store import Store
from ..models.parallel import Track, in_parallel, untracked
from ..models.scoring.opt_outs import has_opted_out
lazy from ..dsp.audio.pcm import AudioFormat, check_rate
lazy from ..models.bank.enrolment.appraisal import find_matches
lazy from ..models.bank.enrolment.examiner import Examiner
lazy from ..models.bank.enrolment.preparation import analysed
lazy from ..models.bank.voiceprints import voiceprints_for
lazy from ..models.scoring.model import Model
lazy from ..models.scoring.scorer import Scorer
lazy from ..models.streaming.files import Recognition, Report, run_reports
lazy from .audio import Audio, Source, as_source, pieces_of
lazy from .enrolling import Enroller, appraise
lazy from .loaded import LoadedBank
lazy from .stream import Stream

_BATCH_RECORDINGS = 32
_BATCH_ENROLMENTS = 16  # are stored, and then appraised among all who are in the bank by then
_ENCODINGS = ("s16le", "s16be", "mulaw", "alaw")


def _names(given: str | Iterable[str]) -> list[str]:
    return [speaker_id(each) for each in ([given] if isinstance(given, str) else given)]


def _raised[T](result: T | SpeakerdError) -> T:
    if isinstance(result, SpeakerdError):
        raise result
    return result


class Bank:
    """The same bank that the commands and the daemon use. Threads may share one.

    `location` is a file or a postgresql:// URL, or settings that have been loaded already. The other
    keywords are settings, and override the `config` file and the SPEAKERD_* variables. `interface` is what
    the history calls this program.
    """

    def __init__(
        self,
        location: str | PathLike[str] | Settings | None = None,
        *,
        create: bool = True,
        config: str | PathLike[str] | None = None,
        progress: Track = untracked,
        interface: str = "library",
        **settings: Any,
    ) -> None:
        if isinstance(location, Settings):
            if config or settings:
                raise TypeError("give either a Settings object or single settings")
            self.settings = location
        else:
            given = {} if location is None else {"bank": fspath(location)}
            self.settings = load_settings(Path(config) if config else None, **settings | given)
        self.actor, self.journal = Actor(interface, self.settings.history_days), Journal(self.settings)
        with Store(self.settings.bank, self.actor, create=create) as store:
            store.expire()
        self._track, self._loaded = progress, LoadedBank(self.settings, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Write what waits for the history, and let go of the database connection."""
        self.journal.flush()
        self._loaded.close()

    def acting(self, interface: str, group: str | None = None) -> Self:
        """This bank for another interface, which sees and changes only the members of `group`."""
        view = copy.copy(self)
        view.actor = changed(self.actor, interface=interface, tenant=group)
        return view

    @property
    def model(self) -> Model:
        return self._loaded.model

    def scorer(self) -> Scorer:
        """The model and the speakers, for code that works below the public interface."""
        return self._loaded.latest().within(self.actor.tenant)

    @contextlib.contextmanager
    def _opened(self, *speakers: str, must_own: bool = False) -> Iterator[Store]:
        """To a tenant, other groups' speakers are not there, and those whom it shares are not its own."""
        try:
            with Store(self.settings.bank, self.actor, check=False) as store:
                for speaker in speakers if (tenant := self.actor.tenant) else ():
                    if tenant not in (groups := store.groups_of(speaker)):
                        raise NotFoundError(f"{speaker!r} is not enrolled; see `speakerd speakers`")
                    if must_own and len(groups) > 1:
                        raise RefusedError(f"{speaker!r} is in another group too", cause="shared_speaker")
                yield store
        finally:
            self._loaded.invalidate()

    def speakers(self) -> list[Speaker]:
        with self._opened() as store:
            return [each for each in store.speakers() if self.actor.tenant in (None, *each.groups)]

    def clips(self, speaker: str) -> list[ClipInfo]:
        """The oldest first."""
        with self._opened(speaker := speaker_id(speaker)) as store:
            store.check_enrolled(speaker)
            return [each.info for each in store.clips(speaker)]

    def delete_clip(self, speaker: str, clip: str) -> None:
        """If too little speech is left, the speaker is enrolling again."""
        with self._opened(speaker := speaker_id(speaker), must_own=True) as store:
            while True:
                store.check_enrolled(speaker)
                before = store.clips(speaker)
                if (rest := [each for each in before if each.id != clip]) == before:
                    raise NotFoundError(f"{speaker!r} has no clip {clip[:40]!r}; see `speakerd clips`")
                voiceprints = voiceprints_for(rest, self._loaded.model)
                if store.put(speaker, rest, voiceprints, instead_of=before, event="clip_deleted"):
                    break
            store.erase_deleted("deleted")
            scorer = self.scorer()
            appraise(speaker, store, self._examiner(speaker, store, scorer), scorer)

    def rename(self, speaker: str, new: str) -> None:
        with self._opened(speaker := speaker_id(speaker), must_own=True) as store:
            store.rename(speaker, speaker_id(new))

    def update(self, /, speaker: str, **details: Any) -> None:
        """Set `consent_date`, `consent_note`, `retention_days` or `person`. "" or 0 clears one."""
        with self._opened(speaker := speaker_id(speaker), must_own=True) as store:
            store.set_details(speaker, checked(Details, details))

    def forget(self, *speakers: str, opt_out: bool = False) -> None:
        """Delete them, with their speech. With `opt_out`, they cannot be enrolled again."""
        with self._opened() as store:
            present = [each for each in _names(speakers) if not opt_out or store.has(each)]
        with self._opened(*present, must_own=True) as store:
            store.forget(_names(speakers), opt_out=opt_out)

    def opt_in(self, speaker: str) -> None:
        """Allow someone who opted out to be enrolled again."""
        with self._opened() as store:
            if not has_opted_out(speaker := speaker_id(speaker), store.opt_outs(), self.actor.tenant):
                raise NotFoundError(f"{speaker!r} has not opted out")
            store.opt_in(speaker)

    def check_consent(self, speaker: str) -> None:
        """Raises if they have opted out. Ask before anyone is recorded."""
        with self._opened() as store:
            store.check_consent(speaker_id(speaker))

    def history(
        self,
        speaker: str | None = None,
        *,
        feed: str | None = None,
        stream: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> Iterator[Event]:
        """Decisions and changes, the newest first. A time without a zone is local."""
        start, end = (None if each is None else utc_text(each) for each in (since, until))
        search = Search(
            speaker and speaker_id(speaker),
            feed and check_level(feed, "a feed"),
            stream and check_level(stream, "a stream id"),
            start,
            end,
            self.actor.tenant,
        )
        self.journal.flush(0.5)

        def found() -> Iterator[Event]:
            with self._opened() as store:
                yield from find_events(store.database, search)

        return found()

    def enroll(self, speaker: str, *audio: Audio, **options: Any) -> Enrolment:
        """Add speech to a speaker, with the options of `enroll_all`.

        If any of it cannot be used, or does not pass for that speaker's, this raises and stores nothing.
        """
        (result,) = self._enroll({speaker: audio}, needs_all=True, **options)
        return _raised(result)

    def enroll_all(
        self, speakers: Mapping[str, Sequence[Audio]], **options: Any
    ) -> Iterator[Enrolment | SpeakerdError]:
        """Enrol many on all cores, as the results are read. A bad recording is left out, and stops nobody.

        The options are `rate`, `channel`, `replace`, `force`, `groups`, `source` and those of `update`.
        """
        return self._enroll(speakers, needs_all=False, **options)

    def _enroll(
        self,
        speakers: Mapping[str, Sequence[Audio]],
        *,
        needs_all: bool,
        rate: int | None = None,
        channel: int | None = None,
        replace: bool = False,
        force: bool = False,
        groups: str | Iterable[str] = (),
        source: str | None = None,
        **details: Any,
    ) -> Iterator[Enrolment | SpeakerdError]:
        merged = defaultdict[str, list[Source]](list)  # two folders may spell one name in two ways
        for name, audio in speakers.items():
            merged[unicodedata.normalize("NFC", name).strip()] += [
                as_source(each, rate, channel) for each in audio
            ]
        joined, notes = (
            [tenant] if (tenant := self.actor.tenant) else _names(groups),
            checked(Details, details),
        )

        def enrol(batch: Sequence[str], store: Store) -> list[Enrolment | SpeakerdError]:
            enroller = Enroller(
                store=store,
                settings=self.settings,
                model=self._loaded.model,
                screening_model=self._loaded.screening_model,
                examiner_for=lambda name: Examiner(
                    self._loaded.screening_model,
                    self._loaded.screening_gallery(store),
                    self.settings,
                    self._group_of(name, store, joined),
                ),
                channel=channel,
                groups=joined,
                tenant=tenant,
                details=notes,
                source=source,
                replaces=replace,
                is_forced=force,
                needs_all=needs_all,
            )
            return list(in_parallel(lambda name: enroller.enrol(name, merged[name]), batch, "", untracked))

        def finish(result: Enrolment | SpeakerdError, store: Store) -> Enrolment | SpeakerdError:
            if isinstance(result, SpeakerdError):
                return result
            name, scorer = result.speaker, self.scorer()
            quality, matches = appraise(name, store, self._examiner(name, store, scorer), scorer)
            return changed(result, quality=quality, matches=matches)

        def results(store: Store) -> Iterator[Enrolment | SpeakerdError]:
            for batch in batched(merged, _BATCH_ENROLMENTS, strict=False):
                yield from in_parallel(lambda each: finish(each, store), enrol(batch, store), "", untracked)

        with self._opened() as store:
            yield from self._track(results(store), "enrolling", len(merged))

    def _group_of(self, speaker: str, store: Store, joined: Sequence[str] = ()) -> str | None:
        """Among whom they are examined: their group, or everyone if they have none or several."""
        groups = {*store.groups_of(speaker), *joined}
        return self.actor.tenant or (min(groups) if len(groups) == 1 else None)

    def _examiner(self, speaker: str, store: Store, scorer: Scorer) -> Examiner:
        return Examiner(scorer.model, scorer.gallery, self.settings, self._group_of(speaker, store))

    def duplicates(self) -> dict[str, list[Match]]:
        """For each speaker whose voice seems to be enrolled under other ids of their group too, those ids."""
        scorer = self.scorer()
        with self._opened() as store:

            def matches(name: str) -> list[Match]:
                speech = [analysed(each.recording(), scorer.model) for each in store.clips(name)]
                return find_matches(name, speech, self._examiner(name, store, scorer), scorer)

            names = [each.id for each in self.speakers()]
            found = in_parallel(matches, names, "comparing", self._track)
            return {name: each for name, each in zip(names, found, strict=True) if each}

    def _note(self, message: Message) -> None:
        self.journal.note(message, self.actor.interface, self.actor.tenant)

    def _channel(self, feed: str, channel: int | None) -> int | None:
        return self.settings.rules(check_level(feed, "a feed")).channel if channel is None else channel

    def identify(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        feed: str = "file",
        all_scores: bool = False,
    ) -> Recognition:
        """Who speaks in a recording, with the group and the calibration of `feed`."""
        (result,) = self.identify_all([audio], rate=rate, channel=channel, feed=feed, all_scores=all_scores)
        return _raised(result)

    def identify_all(
        self,
        recordings: Iterable[Audio],
        *,
        rate: int | None = None,
        channel: int | None = None,
        feed: str = "file",
        all_scores: bool = False,
    ) -> Iterator[Recognition | SpeakerdError]:
        """Many on all cores, in order. One that cannot be read gives its error, and stops no other."""
        self.settings.check_gives_names(feed)
        scorer, channel = self.scorer(), self._channel(feed, channel)

        def pieces(audio: Audio) -> Iterator[Recording]:
            yield from pieces_of(as_source(audio, rate, channel), channel)

        def run(batch: Sequence[Audio]) -> list[Recognition | SpeakerdError]:
            reports = [Report(scorer, feed, every_claim=all_scores) for _ in batch]
            run_reports(reports, list(map(pieces, batch)), scorer)
            for message in (message for each in reports for message in each.turns):
                self._note(message)
            return [each.error or each.recognition() for each in reports]

        batches = list(batched(recordings, _BATCH_RECORDINGS, strict=False))
        for results in in_parallel(run, batches, "identifying", self._track):
            yield from results

    def verify(
        self,
        speaker: str,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        feed: str = "file",
        false_accept_rate: float | None = None,
    ) -> Verification:
        """The final answer to a claim on a recording. Only the decision `accept` means yes."""
        scorer, channel = self.scorer(), self._channel(feed, channel)
        report = Report(scorer, feed, claim=checked_claim(speaker, None, false_accept_rate))
        run_reports([report], [pieces_of(as_source(audio, rate, channel), channel)], scorer)
        verification = _raised(report.error or report.verification)
        for message in (
            *(each for each in report.messages if isinstance(each, WatchlistMatch)),
            verification,
        ):
            self._note(message)
        self.journal.note_call(report.accepted_call)
        return verification

    def stream(
        self,
        rate: int,
        encoding: Literal["s16le", "s16be", "mulaw", "alaw"] = "s16le",
        *,
        channel: int | None = None,
        feed: str = "library",
        name: str | None = None,
    ) -> Stream:
        """Open a live stream. `encoding` is that of the bytes that it will be fed, if any."""
        if encoding not in _ENCODINGS:
            raise SpeakerdError(f"unknown encoding {encoding!r}; use one of {', '.join(_ENCODINGS)}")
        address = (feed, check_level(name or uuid.uuid4().hex[:12], "a stream id"))
        return Stream(
            self._loaded,
            address,
            AudioFormat(encoding, check_rate(rate)),
            self._channel(feed, channel),
            self._note,
            self.journal.note_call,
        )
