"""Error limits under hard conditions, with each caller left out of the calibration that judges them."""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speakerd.cli.terminal import say_table, track
from speakerd.config.messages import Claim, Identification, Verification
from speakerd.config.settings import FeedRules, Settings
from speakerd.dsp import degrade
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.types import NARROW_RATE, WIDE_RATE, Floats
from speakerd.models.parallel import in_parallel
from speakerd.models.scoring.gallery import Gallery
from speakerd.models.scoring.model import RECOGNISERS, SHIPPED, load_model
from speakerd.models.scoring.scorer import Scorer
from speakerd.models.streaming.files import Report, run_reports
from speakerd.models.training.build import Builder
from speakerd.models.training.calibration import fit_calibration
from speakerd.models.training.corpus import Corpus, DevSpeaker, read_audio, read_dev
from speakerd.models.training.processing import through_gsm, through_opus

from .material import Material, report

FOLDS = 4
_LOSS = 0.05
_HEADINGS = ["%", "false accept", "stranger named", "wrong name", "true accept", "right name"]

type Call = tuple[int, Recording]  # the caller's index, and what is heard
type Place = Callable[[Floats, degrade.Random], Recording]


def _phone(samples: Floats) -> Recording:
    return Recording(degrade.telephone(samples, WIDE_RATE), NARROW_RATE)


def _gsm(samples: Floats, random: degrade.Random) -> Recording:
    """Lost packets become silence."""
    coded = through_gsm(_phone(samples).samples)
    decoded = coded[: len(coded) // 160 * 160].reshape(-1, 160)
    return Recording((decoded * (random.random((len(decoded), 1)) > _LOSS)).ravel(), NARROW_RATE)


def _opus(samples: Floats, random: degrade.Random) -> Recording:
    return Recording(through_opus(samples, WIDE_RATE, 16000, lambda: random.random() > _LOSS), WIDE_RATE)


def _ffmpeg(rate: int, *steps: str) -> Place:
    """Each step is one run's options. Training has gear of these kinds, but none of this code."""

    def hear(samples: Floats, _: degrade.Random) -> Recording:
        data, source = (samples * 0.9 / np.abs(samples).max()).tobytes(), f"-f f32le -ar {WIDE_RATE}"
        for step in (*steps[:-1], f"{steps[-1]} -f f32le"):
            command = f"ffmpeg -v error {source} -i - -ar {rate} {step} -".split()
            data, source = subprocess.run(command, input=data, capture_output=True, check=True).stdout, ""
        return Recording(np.frombuffer(data, np.float32), rate)

    return hear


@dataclass
class _Conditions:
    """The corpus's own measuring noises, room and microphones."""

    material: Material

    @cached_property
    def assets(self) -> list[list[Floats]]:
        return [read_audio(self.material.corpus / "dev" / kind) for kind in ("noise", "rooms", "mics")]

    def __call__(self, samples: Floats, index: int) -> Recording:
        """Clean, phone, white noise at 10 dB, real noise at 5 dB and a room, in turn."""
        random = np.random.default_rng(index)
        noise, room, microphone = (each[random.integers(len(each))] for each in self.assets)
        noise = (
            degrade.white_noise(len(samples), random)
            if index % 5 == 2
            else degrade.looped(noise, len(samples), random)
        )
        if index % 5 == 4:
            heard = degrade.add_noise(degrade.convolve(samples, room), WIDE_RATE, noise, 15)
            return Recording(degrade.convolve(heard, microphone), WIDE_RATE)
        if index % 5 >= 2:
            samples = degrade.add_noise(samples, WIDE_RATE, noise, 10 if index % 5 == 2 else 5)
        return _phone(samples) if index % 5 else Recording(samples, WIDE_RATE)


class _Judge:
    def __init__(self, recogniser: str, dev: Sequence[DevSpeaker], builder: Builder) -> None:
        self.dev, self._settings = dev, Settings.model_validate({"recogniser": recogniser})
        self._model = load_model(self._settings)
        trials = builder.trials(SHIPPED, recogniser, dev)
        everyone = np.arange(len(dev))
        self._calibrations = [
            fit_calibration(trials, everyone[everyone % FOLDS != fold]) for fold in range(FOLDS)
        ]
        self.known = [at for at, speaker in enumerate(dev) if speaker.enrolment is not None]

    def enrol(self, clips: Sequence[Recording]) -> None:
        self._voiceprints = np.stack(
            list(in_parallel(lambda clip: self._model.enrol([clip]), clips, "enrolling", track))
        )

    def hear(self, calls: Sequence[Call], bank: int | None = None) -> list[Report]:
        """Each call claims its caller. With `bank`, it meets one of several banks of that size."""
        names = [str(at) for at in self.known]
        groups = {str(at): set(np.roll(names, -at)[:bank].tolist()) for at in range(len(names))}
        settings = self._settings.model_copy(
            update={"feed": {name: FeedRules(group=name) for name in groups}}
        )
        gallery = Gallery(names, self._voiceprints, groups=groups)
        scorers = [
            Scorer(replace(self._model, calibration=each), gallery, settings) for each in self._calibrations
        ]

        def hear_one(index: int) -> Report:
            caller, recording = calls[index]
            # In a small bank, a third of the calls are its members'.
            feed = 0 if bank is None else (caller + (index % 3 and index * 7)) % len(names)
            scorer = scorers[caller % FOLDS]
            heard = Report(scorer, str(feed), claim=Claim(str(caller)), every_claim=True)
            run_reports([heard], [recording.pieces()], scorer)
            return heard

        return list(in_parallel(hear_one, range(len(calls)), "testing", track))


def _row(name: str, calls: Sequence[Call], reports: Sequence[Report]) -> list[str]:
    false, true, right, wrong, named = (list[bool]() for _ in range(5))
    for (caller, _), heard in zip(calls, reports, strict=True):
        own = np.array(heard.speakers) == str(caller)
        false += heard.claims.accepted[~own].tolist()
        true += heard.claims.verified[own].tolist()
        right += [heard.naming.speaker == str(caller)] * int(own.any())
        (wrong if own.any() else named).append(
            bool((heard.named | {heard.naming.speaker}) - {None, str(caller)})
        )
    return [name, *(f"{100 * np.mean(each):.2f}" for each in (false, named, wrong, true, right))]


def _speed_and_neighbours(calls: Sequence[Call], reports: Sequence[Report]) -> None:
    for kind, wanted in ((Verification, "accept"), (Identification, "identified")):
        firsts = [
            [m.speech_s for m in each.messages if isinstance(m, kind) and m.decision == wanted][:1]
            for each in reports
        ]
        report(
            f"median speech before the first {wanted}",
            f"{np.median([each[0] for each in firsts if each]):.1f} s",
        )
    callers = np.array([caller for caller, _ in calls])
    accepted = np.array([each.claims.accepted for each in reports])
    scores = np.array(
        [each.whole.scores.llr if each.whole else np.zeros(accepted.shape[1]) for each in reports]
    )
    # Half of each caller's calls say who sounds like them, and the other half are counted.
    ranking, closest = np.arange(len(calls)) % 2 == 0, []
    people = np.unique(callers)
    similarity = np.array([scores[ranking & (callers == caller)].mean(0) for caller in people])
    for target, column in enumerate(similarity.T):
        nearest = [each for each in people[np.argsort(-column)] if each != target][: len(people) // 10]
        closest += accepted[~ranking & np.isin(callers, nearest), target].tolist()
    report("false accepts among the closest tenth of impostors", f"{np.mean(closest):.2%}")
    changes = [
        any(getattr(m, "reason", None) == "speaker_changed" for m in each.messages) for each in reports
    ]
    report("10 s calls of one speaker whose accept fell to a false change", f"{np.mean(changes):.2%}")


def _takeovers(judge: _Judge, conditions: _Conditions) -> None:
    for pause_s in (0, 1.5):
        pairs = [(first, (first + step) % len(judge.known)) for first in judge.known for step in (1, 7, 16)]
        calls = []
        for index, pair in enumerate(pairs):
            first, second = (judge.dev[each].tests[index % 10][: 10 * WIDE_RATE] for each in pair)
            both = [
                first / first.std(),
                np.zeros(int(pause_s * WIDE_RATE), np.float32),
                second / second.std(),
            ]
            calls.append((pair[0], conditions(np.concatenate(both), index)))
        delays: dict[str, list[float]] = {
            "accept withdrawn": [],
            "old name dropped": [],
            "new name given": [],
        }
        for (former, newcomer), heard in zip(pairs, judge.hear(calls), strict=True):
            answers = [
                (m.end_s, m.decision == "accept") for m in heard.messages if isinstance(m, Verification)
            ]
            names = [(m.end_s, m.speaker) for m in heard.messages if isinstance(m, Identification)]
            for what, states in (
                ("accept withdrawn", answers),
                ("old name dropped", [(end_s, name == str(former)) for end_s, name in names]),
                (
                    "new name given",
                    [(0, True)] + [(end_s, False) for end_s, name in names if name == str(newcomer)],
                ),
            ):
                if [holds for end_s, holds in states if end_s <= 10.2][-1:] == [True]:
                    ends = [end_s - 10 - pause_s for end_s, holds in states if end_s > 10.2 and not holds]
                    delays[what].append(min(ends, default=np.inf))
        for what, found in delays.items():
            timely = [each for each in found if np.isfinite(each)]
            medians = f"median {np.median(found):.1f} s, or {np.median(timely):.1f} s of those"
            figures = f"{len(timely) / len(found):.0%} within 10 s; {medians}"
            report(f"takeover after {pause_s} s: {what}, of {len(found)}", figures)


def _heard_in(place: Place, clips: Sequence[Floats]) -> list[Recording]:
    def hear(index: int) -> Recording:
        return place(clips[index], np.random.default_rng([len(clips), index]))

    return list(in_parallel(hear, range(len(clips)), "simulating", track))


def _shared_places(
    judges: dict[str, _Judge],
    conditions: _Conditions,
    enrolments: Sequence[Floats],
    clips: Sequence[tuple[int, Floats]],
) -> None:
    """Everyone enrols in one place, and calls from there or from one other."""
    noises, rooms, microphones = conditions.assets

    def place(room: Sequence[int], noise: int, snr_db: float, microphone: int) -> Place:
        def hear(samples: Floats, random: degrade.Random) -> Recording:
            samples = degrade.convolve(samples, rooms[random.choice(room)]) if room else samples
            samples = degrade.add_noise(
                samples, WIDE_RATE, degrade.looped(noises[noise], len(samples), random), snr_db
            )
            return Recording(degrade.convolve(samples, microphones[microphone]), WIDE_RATE)

        return hear

    def then(first: Place, second: Place) -> Place:
        return lambda samples, random: second(first(samples, random).samples, random)

    def on_line(hear: Place) -> Place:
        return then(hear, lambda samples, _: _phone(samples))

    cafe, music, train = range(3)
    spot, office = place([8], cafe, 30, 1), place(range(12), cafe, 30, 16)
    places: dict[str, Place] = {
        "one microphone": place((), cafe, 50, 12),
        "one office, moving about": office,
        "one spot in it": spot,
        "moving about, music at 15 dB": place(range(12), music, 15, 9),
        "GSM, 5% lost": _gsm,
        "Opus, 5% lost": _opus,
        "phone, a café at 10 dB": on_line(place((), cafe, 10, 18)),
        "phone, a train at 5 dB": on_line(place((), train, 5, 18)),
        "G.723.1": _ffmpeg(NARROW_RATE, "-c:a g723_1 -b:a 6300 -f wav", ""),
        "a compressor": _ffmpeg(WIDE_RATE, "-af acompressor=threshold=0.02:ratio=8:attack=5:release=100"),
        "a noise suppressor": then(place((), cafe, 20, 12), _ffmpeg(WIDE_RATE, "-af afftdn=nr=25:nf=-30")),
        "overloaded by 18 dB": _ffmpeg(WIDE_RATE, "-af volume=18dB,aformat=s16"),
    }
    moves: dict[str, tuple[Place, Place]] = {
        "from that spot by phone": (spot, on_line(spot)),
        "from the office to clean speech": (office, lambda samples, _: Recording(samples, WIDE_RATE)),
    }
    rows: dict[str, list[list[str]]] = {recogniser: [] for recogniser in judges}
    callers, tests = zip(*clips, strict=True)
    for name, (enrols, hear) in ({name: (each, each) for name, each in places.items()} | moves).items():
        enrolled, calls = (
            _heard_in(enrols, enrolments),
            list(zip(callers, _heard_in(hear, tests), strict=True)),
        )
        for recogniser, judge in judges.items():
            judge.enrol(enrolled)
            rows[recogniser].append(_row(name, calls, judge.hear(calls)))
    for recogniser, table in rows.items():
        print(f"\n{recogniser}, in shared places")
        say_table(_HEADINGS, table)


def run(material: Material) -> None:
    dev, conditions = read_dev(material.corpus), _Conditions(material)
    builder = Builder(Corpus.read(material.corpus), 0, 1, track)
    clips = [(caller, clip) for caller, speaker in enumerate(dev) for clip in speaker.tests]
    # Shifted by caller, so that a scene does not always meet the same take.
    usual = [(caller, conditions(clip, at + caller)) for at, (caller, clip) in enumerate(clips)]
    noises = [
        (0, heard)
        for noise in (
            *read_audio(material.corpus / "train/noise"),
            *read_audio(material.corpus / "dev/noise"),
        )
        for part in (noise, *np.array_split(noise, len(noise) // (10 * WIDE_RATE) + 1))
        for heard in (Recording(part, WIDE_RATE), _phone(part))
    ]
    random = np.random.default_rng(0)
    cases = {
        "1.5 s": [
            (caller, replace(each, samples=each.samples[: each.rate * 3 // 2])) for caller, each in usual
        ],
        "GSM, 5% lost": [(caller, _gsm(clip, random)) for caller, clip in clips],
        "Opus, 5% lost": [(caller, _opus(clip, random)) for caller, clip in clips],
        "two minutes": [
            (
                caller,
                conditions(np.concatenate([*each.tests, *each.tests])[: 120 * WIDE_RATE], caller + shift),
            )
            for caller, each in enumerate(dev)
            for shift in (0, 2)
        ],
    }
    judges = {recogniser: _Judge(recogniser, dev, builder) for recogniser in RECOGNISERS}
    enrolments = [each.enrolment for each in dev if each.enrolment is not None]
    for recogniser, judge in judges.items():
        print(f"\n{recogniser}")
        judge.enrol([Recording(each, WIDE_RATE) for each in enrolments])
        rows = [_row("10 s", usual, reports := judge.hear(usual))]
        if recogniser == "adapted":
            _speed_and_neighbours(usual, reports)
            _takeovers(judge, conditions)
        decided = [
            each
            for each in judge.hear(noises)
            if each.named or each.naming.speaker or each.claims.accepted.any()
        ]
        report(f"of {len(noises)} noises, those named or accepted as anyone", str(len(decided)))
        rows += [_row(name, calls, judge.hear(calls)) for name, calls in cases.items()]
        rows += [_row(f"{size} enrolled", usual, judge.hear(usual, size)) for size in (1, 4)]
        judge.enrol([Recording(each[: 10 * WIDE_RATE], WIDE_RATE) for each in enrolments])
        rows.append(_row("10 s of enrolment", usual, judge.hear(usual)))
        judge.enrol([_phone(each) for each in enrolments])
        rows.append(_row("enrolled by phone", usual, judge.hear(usual)))
        say_table(_HEADINGS, rows)
    _shared_places(judges, conditions, enrolments, clips)
