"""Replays and watchlists: what is caught, and how many honest callers are troubled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, chain

import numpy as np

from speakerd.config.messages import Claim, Verification, WatchlistMatch
from speakerd.config.settings import FeedRules, Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.fingerprint import fingerprint_of
from speakerd.dsp.types import WIDE_RATE, Floats
from speakerd.models.bank.enrolment.preparation import prepare
from speakerd.models.parallel import in_parallel, untracked
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import Report, run_reports
from speakerd.models.training.corpus import DevSpeaker, read_audio, read_dev

from .channels import Channel, Conditions, by_gsm, by_opus, by_phone, heard_in
from .material import Material, report

_REPLAY_S, _LISTS = 3, 4
_LISTED = {"handsets": (20,), "calls": (20, 3), "studio": (8,)}  # the sizes of each site's watchlists

type Call = tuple[str, Recording]  # with its caller
type Enrolments = dict[str, list[Recording]]


def _scorer(enrolments: Enrolments, settings: Settings) -> Scorer:
    model = load_model(settings)

    def enrol(name: str) -> tuple[np.ndarray, bytes]:
        stored = [speech.recording for each in enrolments[name] if (speech := prepare(each, model))]
        return model.enrol(stored), fingerprint_of(stored)

    names = list(enrolments)
    voiceprints, fingerprints = zip(*in_parallel(enrol, names, "", untracked), strict=True)
    gallery = Gallery(names, np.stack(voiceprints), fingerprints=dict(zip(names, fingerprints, strict=True)))
    return Scorer(model, gallery, settings)


def _hear(calls: Sequence[Call], scorer: Scorer) -> list[Report]:
    """Each claims its caller."""

    def hear(batch: Sequence[Call]) -> list[Report]:
        reports = [Report(scorer, claim=Claim(caller)) for caller, _ in batch]
        run_reports(reports, [recording.pieces() for _, recording in batch], scorer)
        return reports

    batches = list(batched(calls, 32, strict=False))
    return list(chain.from_iterable(in_parallel(hear, batches, "", untracked)))


def _count(reports: Sequence[Report], field: str, value: str) -> int:
    """Of the calls that had such a verification at any moment."""
    return sum(
        any(isinstance(each, Verification) and getattr(each, field) == value for each in heard.messages)
        for heard in reports
    )


def _noisy(samples: Floats, noises: list[Floats], snr_db: float, random: degrade.Random) -> Floats:
    noise = degrade.looped(noises[random.integers(len(noises))], len(samples), random)
    return degrade.add_noise(samples, WIDE_RATE, noise, snr_db)


def _replay_channels(material: Material) -> dict[str, Channel]:
    noises, rooms, microphones = Conditions(material).assets

    def loudspeaker(samples: Floats, random: degrade.Random) -> Floats:
        played = degrade.convolve(samples, microphones[random.integers(len(microphones))])
        return degrade.convolve(played, rooms[random.integers(len(rooms))])

    return {
        "as recorded": lambda samples, _: Recording(samples, WIDE_RATE),
        "by phone": lambda samples, _: by_phone(samples),
        "GSM, 5% lost": by_gsm,
        "Opus, 5% lost": by_opus,
        "by phone, noise at 15 dB": lambda samples, random: by_phone(_noisy(samples, noises, 15, random)),
        "a loudspeaker in a room": lambda samples, random: Recording(loudspeaker(samples, random), WIDE_RATE),
        "the room, the noise and the phone": lambda samples, random: by_phone(
            _noisy(loudspeaker(samples, random), noises, 15, random)
        ),
    }


def _report_replays(
    what: str, sources: dict[str, Floats], scorer: Scorer, channels: dict[str, Channel]
) -> None:
    random, length = np.random.default_rng(1), _REPLAY_S * WIDE_RATE
    names = [name for name in sources for _ in range(3)]
    clips = [sources[name][random.integers(len(sources[name]) - length) :][:length] for name in names]
    unguarded = Scorer(
        scorer.model, scorer.gallery, scorer.settings.model_copy(update={"replay_check": False})
    )
    for label, channel in channels.items():
        calls = list(zip(names, heard_in(channel, clips), strict=True))
        with_check, without = (
            _count(_hear(calls, each), "decision", "accept") for each in (scorer, unguarded)
        )
        report(f"{what}, {label}", f"{with_check} of {len(calls)} accepted, and {without} without the check")


def _report_genuine(what: str, calls: Sequence[Call], scorer: Scorer) -> None:
    calls = [each for each in calls if each[0] in scorer.gallery.speakers]
    reports = _hear(calls, scorer)
    flagged, delayed = (_count(reports, "reason", each) for each in ("replay", "may_be_replay"))
    stuck = sum(each.verification.reason == "may_be_replay" for each in reports)
    report(
        f"genuine calls, {what}",
        f"{flagged} of {len(calls)} flagged; {delayed} delayed, {stuck} to their end",
    )


def _site(material: Material, name: str) -> tuple[Enrolments, list[Call]]:
    site = material.corpus / "sites" / name
    enrolments = {
        each.name: [Recording(clip, WIDE_RATE) for clip in read_audio(each)]
        for each in sorted((site / "enrol").iterdir())
    }
    callers = sorted({each.name.partition(".")[0] for each in (site / "tests").iterdir()})
    return enrolments, [
        (who, Recording(clip, WIDE_RATE)) for who in callers for clip in read_audio(site / "tests", f"{who}.")
    ]


def _simulated_site(dev: Sequence[DevSpeaker], channel: Channel) -> tuple[Enrolments, list[Call]]:
    known = {each.name: each.enrolment for each in dev if each.enrolment is not None}
    callers, tests = zip(*((each.name, clip) for each in dev for clip in each.tests), strict=True)
    enrolments = {
        name: [each] for name, each in zip(known, heard_in(channel, list(known.values())), strict=True)
    }
    return enrolments, list(zip(callers, heard_in(channel, tests), strict=True))


def _site_channels(material: Material) -> dict[str, Channel]:
    """There are only three noises, so an honest call often has the very background of its enrolment."""
    noises, rooms, microphones = Conditions(material).assets
    return {
        "handsets": lambda samples, random: by_phone(
            degrade.convolve(
                _noisy(samples, noises, 25, random), microphones[random.integers(len(microphones))]
            )
        ),
        "a noisy room": lambda samples, random: Recording(
            _noisy(degrade.convolve(samples, rooms[random.integers(len(rooms))]), noises, 15, random),
            WIDE_RATE,
        ),
    }


def _report_watchlists(what: str, everyone: Scorer, calls: Sequence[Call], size: int) -> None:
    """On a feed that gives no names, whose customers are all who are not listed."""
    settings = everyone.settings.model_copy(
        update={"feed": {"+": FeedRules(watchlist="listed", verify_only=True)}}
    )
    found, alarms = list[bool](), list[bool]()
    for seed in range(_LISTS):
        listed = set(np.random.default_rng(seed).permutation(everyone.gallery.speakers)[:size].tolist())
        scorer = Scorer(everyone.model, replace(everyone.gallery, groups={"listed": listed}), settings)
        for (caller, _), heard in zip(calls, _hear(calls, scorer), strict=True):
            matches = [each.speaker for each in heard.messages if isinstance(each, WatchlistMatch)]
            (found if caller in listed else alarms).append(
                caller in matches if caller in listed else bool(matches)
            )
    report(
        f"{what}, {size} listed",
        f"found {np.mean(found):.1%} of {len(found)}, and {np.mean(alarms):.2%} of {len(alarms)} others",
    )


def run(material: Material) -> None:
    dev, channels = read_dev(material.corpus), _replay_channels(material)
    known = {each.name: each.enrolment for each in dev if each.enrolment is not None}
    own = [
        (each.name, clip) for each in dev if each.name in known for clip in (*each.tests, *each.same_session)
    ]
    calls = [
        (name, by_phone(clip) if at % 2 else Recording(clip, WIDE_RATE))
        for at, (name, clip) in enumerate(own)
    ]
    sites = {name: _site(material, name) for name in ("studio", "calls")}
    sites |= {name: _simulated_site(dev, each) for name, each in _site_channels(material).items()}
    for recogniser in ["adapted", *["fused"] * bool(material.neural_model)]:
        print(f"\n{recogniser}")
        settings = material.configured(recogniser, replay_calls=1)
        scorer = _scorer({name: [Recording(clip, WIDE_RATE)] for name, clip in known.items()}, settings)
        _report_replays("3 s of the enrolment", known, scorer, channels)
        _report_genuine("dev speakers", calls, scorer)
        for site, (enrolments, tests) in sites.items():
            _report_genuine(site, tests, own_scorer := _scorer(enrolments, settings))
            for size in _LISTED.get(site, ()):
                _report_watchlists(site, own_scorer, tests, size)
        earlier = {each.name: each.tests[0] for each in dev if each.name in known}
        for heard in _hear([(name, by_phone(clip)) for name, clip in earlier.items()], scorer):
            if kept := heard.accepted_call:
                scorer.gallery.calls[kept[0]] = {"": kept[1]}
        _report_replays(
            "3 s of a kept call", {name: earlier[name] for name in scorer.gallery.calls}, scorer, channels
        )
