"""Error limits and speed of decision in hard cases."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from speakerd.config.messages import Identification, Verification
from speakerd.dsp.audio.files import Recording
from speakerd.dsp.types import WIDE_RATE
from speakerd.models.streaming.files import Report
from speakerd.models.training.corpus import read_audio, read_dev

from .channels import Conditions, by_phone
from .judge import Call, Judge, judges_for, report_figures
from .material import Material, report

_TAKES = 5  # of each speaker's tests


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


def _takeovers(judge: Judge, conditions: Conditions, first_s: int, pause_s: float) -> None:
    """The newcomer's 10 s follow about `first_s` of one recording, or of several if there is no such."""
    pairs = [(first, (first + step) % len(judge.known)) for first in judge.known for step in (1, 7, 16)]
    calls, starts_s, misnamed = [], [], []
    for index, (former, newcomer) in enumerate(pairs):
        own, second = judge.dev[former], judge.dev[newcomer].tests[index % 10][: 10 * WIDE_RATE]
        is_late = first_s > 10
        first = np.concatenate(own.same_session or own.tests) if is_late else own.tests[index % 10]
        first = first[: round((first_s + is_late * (index * 0.37 % 4)) * WIDE_RATE)]
        both = [first / first.std(), np.zeros(int(pause_s * WIDE_RATE), np.float32), second / second.std()]
        calls.append((former, conditions(np.concatenate(both), index)))
        starts_s.append(len(first) / WIDE_RATE + pause_s)
    delays: dict[str, list[float]] = {"accept withdrawn": [], "old name dropped": [], "new name given": []}
    for (former, newcomer), start_s, heard in zip(pairs, starts_s, judge.hear(calls), strict=True):
        answers = [(time, m.decision == "accept") for time, m in heard.timed if isinstance(m, Verification)]
        names = [(time, m.speaker) for time, m in heard.timed if isinstance(m, Identification)]
        for what, states in (
            ("accept withdrawn", answers),
            ("old name dropped", [(time, name == str(former)) for time, name in names]),
            (
                "new name given",
                [(0, True)] + [(time, False) for time, name in names if name == str(newcomer)],
            ),
        ):
            if [holds for time, holds in states if time <= start_s + 0.3][-1:] == [True]:
                ends = [time - start_s for time, holds in states if time > start_s + 0.3 and not holds]
                delays[what].append(min(ends, default=np.inf))
        later = [m for m in heard.messages if isinstance(m, Identification) and m.start_s > start_s - 0.3]
        misnamed.append(any(m.speaker == str(former) for m in later))
    report(
        f"takeover at {first_s} s, after {pause_s} s: a new turn given the old name",
        f"{np.mean(misnamed):.1%}",
    )
    for what, found in delays.items():
        figures = f"{np.mean(np.isfinite(found)):.0%} within 10 s; median {np.median(found):.1f} s"
        report(f"takeover at {first_s} s, after {pause_s} s: {what}, of {len(found)}", figures)


def run(material: Material) -> None:
    dev, conditions = read_dev(material.corpus), Conditions(material)
    clips = [(caller, clip) for caller, speaker in enumerate(dev) for clip in speaker.tests[:_TAKES]]
    # Shifted by caller, so that a scene does not always meet the same take.
    usual = [(caller, conditions(clip, at + caller)) for at, (caller, clip) in enumerate(clips)]
    noises = [
        (0, heard)
        for noise in (
            *read_audio(material.corpus / "train/noise"),
            *read_audio(material.corpus / "dev/noise"),
        )
        for part in (noise, *np.array_split(noise, len(noise) // (10 * WIDE_RATE) + 1))
        for heard in (Recording(part, WIDE_RATE), by_phone(part))
    ]
    cases = {
        "1.5 s": [
            (caller, replace(each, samples=each.samples[: each.rate * 3 // 2])) for caller, each in usual
        ],
        "two minutes": [
            (
                caller,
                conditions(np.concatenate([*each.tests, *each.tests])[: 120 * WIDE_RATE], caller + shift),
            )
            for caller, each in enumerate(dev)
            for shift in (0, 2)
        ],
    }
    enrolments = [each.enrolment for each in dev if each.enrolment is not None]
    for recogniser, judge in judges_for(material, dev).items():
        print(f"\n{recogniser}")
        judge.enrol([Recording(each, WIDE_RATE) for each in enrolments])
        report_figures("10 s", usual, reports := judge.hear(usual))
        if recogniser in ("adapted", "fused"):
            _speed_and_neighbours(usual, reports)
            for first_s, pause_s in product((10, 35), (0, 1.5)):
                _takeovers(judge, conditions, first_s, pause_s)
        decided = [
            each
            for each in judge.hear(noises)
            if each.named or each.naming.speaker or each.claims.accepted.any()
        ]
        report(f"of {len(noises)} noises, those named or accepted as anyone", str(len(decided)))
        for name, calls in cases.items():
            report_figures(name, calls, judge.hear(calls))
        for size in (1, 4):
            report_figures(f"{size} enrolled", usual, judge.hear(usual, size))
        judge.enrol([Recording(each[: 10 * WIDE_RATE], WIDE_RATE) for each in enrolments])
        report_figures("10 s of enrolment", usual, judge.hear(usual))
        judge.enrol([by_phone(each) for each in enrolments])
        report_figures("enrolled by phone", usual, judge.hear(usual))
