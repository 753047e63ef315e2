"""The one path for all audio. Each stage runs once for many streams: gate, statistics, scores.

What comes out depends only on each stream's own samples, never on how they arrived or on the other
streams in the batch. A fault in one stream's work stops that stream alone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from functools import partial
from itertools import batched, islice

import numpy as np

from ...dsp.audio.pcm import AudioFormat
from ...dsp.cepstrum import RunningMean
from ...dsp.chunks import StreamCuts, gate_and_normalise
from ...dsp.frames import Blocks, keep_speech
from ...dsp.front_end import BATCH_BLOCKS
from ...dsp.types import Floats
from ..decisions.replay import phases_wanted
from ..recognisers.quality import WIDE_FRAMES
from ..scoring.scorer import Scorer
from .session import Session

# These were set by timing: larger batches spill out of the cache.
_BATCH_CHUNKS = 128
_BATCH_QUERIES = 48
_LEAST_WORTH_A_BATCH = 16  # streams
_LEAST_SHARE = 20  # blocks of each stream at once: with few, more streams' decisions fall in one batch

_ROUNDS = 8  # in one step. Each takes a stream past one event, so a flood of events cannot hold up the rest


def _guarded[*A, R](session: Session, work: Callable[[*A], R], *arguments: *A) -> R | None:
    try:
        return work(*arguments)
    except Exception as fault:
        session.fail(fault)
        return None


def _together[J, R](
    work: Callable[[Sequence[J]], Sequence[R]], jobs: Sequence[tuple[Session, J]]
) -> list[tuple[tuple[Session, J], R]]:
    """Run a stage that changes no stream. If it fails, halve the batch until the cause is alone."""
    try:
        return list(zip(jobs, work([job for _, job in jobs]), strict=True)) if jobs else []
    except Exception as fault:
        if len(jobs) == 1:
            jobs[0][0].fail(fault)
            return []
    half = len(jobs) // 2
    return _together(work, jobs[:half]) + _together(work, jobs[half:])


class Engine:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.blocks_heard = 0
        # For the owner's work that cannot wait until a step is over. It must not touch any session.
        self.between_batches: Callable[[], None] = lambda: None
        # Once glibc has seen a block this large freed, it reuses arrays' memory instead of mapping each anew.
        np.empty(30 << 20, np.uint8)

    def step(self, sessions: Sequence[Session], most_blocks: int, *, patient: bool = False) -> None:
        """Work through each session's inbox, with up to so many blocks of audio between two events.

        If `patient`, audio that cannot change a decision yet may be left to wait. So may the last few
        streams' work in a large step, since it costs far less in the next step's batches.
        """
        least = _LEAST_WORTH_A_BATCH if patient and len(sessions) > _BATCH_QUERIES else 1
        for _ in range(_ROUNDS):
            batch, chunks = list[Session](), 0
            for session in self._listen(sessions, most_blocks, patient):
                batch.append(session)
                if (chunks := chunks + len(session.cuts)) >= _BATCH_CHUNKS:
                    batch, chunks = self._decide(batch, _LEAST_WORTH_A_BATCH), 0
            self._decide(batch, least)
            sessions = [
                each for each in sessions if each.inbox.is_ripe and not (each.is_behind or each.is_deciding)
            ]
            if len(sessions) < least:
                break

    def advance(self, sessions: Sequence[Session], *, patient: bool = False) -> None:
        """Do all the work that waits, blocking for any second opinion. Raises the first fault."""
        busy = sessions
        while busy:
            self.step(busy, max(BATCH_BLOCKS // len(busy), _LEAST_SHARE), patient=patient)
            busy = [each for each in busy if each.has_work]
            if len(reviews := [each.review for each in busy if each.review]) == len(busy) > 0:
                wait(reviews, return_when=FIRST_COMPLETED)
        for session in sessions:
            if session.fault:
                raise session.fault

    def change_bank(self, scorer: Scorer, sessions: Iterable[Session]) -> None:
        """Streams keep their speech, and claims on those who came, changed or went are answered anew."""
        former, self.scorer = self.scorer.gallery, scorer
        changed = set(scorer.gallery.speakers) - former.rows_unchanged(scorer.gallery.checksums).keys()
        convert = partial(scorer.recogniser.carry_over, former_columns=scorer.gallery.former_columns(former))
        sessions = [each for each in sessions if not (each.is_finished or each.fault)]
        for each in sessions:
            _guarded(each, each.change_bank, scorer, changed, convert)
        self._decide([each for each in sessions if each.is_deciding])

    def _listen(self, sessions: Sequence[Session], most_blocks: int, patient: bool) -> Iterator[Session]:
        """Gate the sessions' next audio, and yield those that then have something to decide."""
        alike: dict[tuple[AudioFormat, int], list[tuple[Session, Blocks]]] = defaultdict(list)
        for session in sessions:
            if patient and not session.has_work:
                continue
            if blocks := _guarded(session, session.take_blocks, most_blocks, patient):
                alike[blocks.format, blocks.length].append((session, blocks))
            elif session.is_deciding:
                yield session
        gate = partial(
            keep_speech, gate=self.scorer.recogniser.gate, phases=phases_wanted(self.scorer.settings)
        )
        for (_, length), group in alike.items():
            self.blocks_heard += length * len(group)
            batches = -(-len(group) // max(BATCH_BLOCKS // length, 1))
            for first in range(batches):
                self.between_batches()
                for (session, blocks), speech in _together(gate, group[first::batches]):
                    _guarded(session, session.take_speech, blocks, speech)
                    if session.is_deciding:
                        yield session

    def _statistics(self, streams: Sequence[StreamCuts]) -> list[tuple[list[Floats], RunningMean]]:
        """For each stream, a row for each cut and the new running mean."""
        recogniser = self.scorer.recogniser
        chunks, means = gate_and_normalise(streams, recogniser.gate)
        rows = (
            row if row[WIDE_FRAMES] else row[: recogniser.narrow_width]
            for row in recogniser.statistics(chunks)
        )
        return [(list(islice(rows, len(cuts))), mean) for (_, cuts), mean in zip(streams, means, strict=True)]

    def _decide(self, sessions: list[Session], least: int = 1) -> list[Session]:
        """In rounds, since a decision may change what a stream hears next. Gives those that are left."""
        while sessions:
            self.between_batches()
            cuts: list[tuple[Session, StreamCuts]] = [
                (each, (each.mean, each.cuts)) for each in sessions if each.cuts
            ]
            for (session, _), (rows, mean) in _together(self._statistics, cuts):
                session.take_statistics(rows, mean)
            queries = [(each, query) for each in sessions if (query := _guarded(each, each.next_query))]
            for batch in batched(
                queries, -(-len(queries) // (len(queries) // _BATCH_QUERIES or 1)) or 1, strict=False
            ):
                self.between_batches()
                for (session, _), answer in _together(self.scorer.answer, batch):
                    _guarded(session, session.take_answer, answer)
            sessions = [each for each in sessions if not each.review and _guarded(each, each.prepare)]
            if len(sessions) < least:
                break
        return sessions
