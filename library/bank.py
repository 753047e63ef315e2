"""A speaker bank, and all that a program can do with one."""

import contextlib
import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, Self

from ..config.errors import SpeakerdError
from ..config.loading import load_settings
from ..config.messages import Verification, checked_claim, speaker_id
from ..config.settings import FeedRules, Settings
from ..config.topics import check_level
from ..dsp.audio.files import Recording
from ..models.bank.store import Speaker, Store
from ..models.parallel import Track, in_parallel, untracked
lazy from ..dsp.audio.pcm import AudioFormat, check_rate
lazy from ..models.bank.enrolment import find_twin, twin_warning
lazy from ..models.scoring.gallery import ALL_FEEDS
lazy from ..models.scoring.scorer import Scorer
lazy from ..models.streaming.files import Recognition, Report, run_reports
lazy from .audio import Audio, Source, as_source, pieces_of
lazy from .enrolling import Enroller, Enrolment
lazy from .loaded import LoadedBank
lazy from .stream import Stream

_BATCH_RECORDINGS = 32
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
    keywords are settings, and override the `config` file and the SPEAKERD_* variables.
    """

    def __init__(
        self,
        location: str | PathLike[str] | Settings | None = None,
        *,
        create: bool = True,
        config: str | PathLike[str] | None = None,
        progress: Track = untracked,
        **settings: Any,
    ) -> None:
        if isinstance(location, Settings):
            if config or settings:
                raise TypeError("give either a Settings object or single settings")
            self.settings = location
        else:
            given = {} if location is None else {"bank": fspath(location)}
            self.settings = load_settings(Path(config) if config else None, **settings | given)
        Store(self.settings.bank, create=create).close()
        self._track, self._loaded = progress, LoadedBank(self.settings, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the database connection."""
        self._loaded.close()

    def scorer(self) -> Scorer:
        """The model and the speakers, for code that works below the public interface."""
        return self._loaded.latest()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Store]:
        try:
            with Store(self.settings.bank) as store:
                yield store
        finally:
            self._loaded.invalidate()

    def speakers(self) -> list[Speaker]:
        with Store(self.settings.bank) as store:
            return store.speakers()

    def forget(self, *speakers: str, opt_out: bool = False) -> None:
        """Delete them, with their speech. With `opt_out`, they cannot be enrolled again."""
        with self._changing() as store:
            store.forget(_names(speakers), opt_out=opt_out)

    def enroll(
        self,
        speaker: str,
        *audio: Audio,
        rate: int | None = None,
        channel: int | None = None,
        replace: bool = False,
        groups: str | Iterable[str] = (),
    ) -> Enrolment:
        """Add speech to a speaker. If any of it cannot be used, this raises and stores nothing."""
        sources = [as_source(each, rate, channel) for each in audio]
        with self._changing() as store:
            enroller = Enroller(store, self._loaded.model, channel, _names(groups), replace, needs_all=True)
            enrolment = _raised(enroller.enrol(speaker, sources))
        enrolment.warnings.extend(map(twin_warning, self.twins([enrolment.speaker]).values()))
        return enrolment

    def enroll_all(
        self,
        speakers: Mapping[str, Sequence[Audio]],
        *,
        rate: int | None = None,
        channel: int | None = None,
        replace: bool = False,
        groups: str | Iterable[str] = (),
    ) -> Iterator[Enrolment | SpeakerdError]:
        """Enrol many on all cores, as the results are read. A bad recording is left out, and stops nobody."""
        merged = defaultdict[str, list[Source]](list)  # two folders may spell one name in two ways
        for name, audio in speakers.items():
            merged[unicodedata.normalize("NFC", name).strip()] += [
                as_source(each, rate, channel) for each in audio
            ]
        with self._changing() as store:
            enroller = Enroller(store, self._loaded.model, channel, _names(groups), replace, needs_all=False)
            yield from in_parallel(
                lambda each: enroller.enrol(*each), list(merged.items()), "enrolling", self._track
            )

    def twins(self, speakers: str | Iterable[str]) -> dict[str, str]:
        """For each of them whose voice seems to be enrolled under another id too, that id."""
        names, scorer = _names(speakers), self.scorer()
        everyone = scorer.gallery.candidates(FeedRules(), ALL_FEEDS)
        with Store(self.settings.bank) as store:
            found = in_parallel(
                lambda name: find_twin(name, store.clips(name), scorer, everyone),
                names,
                "comparing",
                self._track,
            )
            return {name: twin for name, twin in zip(names, found, strict=True) if twin}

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
        return _raised(report.error or report.verification)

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
            self._loaded, address, AudioFormat(encoding, check_rate(rate)), self._channel(feed, channel)
        )
