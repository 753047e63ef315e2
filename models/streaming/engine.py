"""The one path for all audio: gate, features, evidence and looks, for all streams in one batch.

What comes out depends only on each stream's own samples, never on how they arrived or on the
other streams in the batch.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from ...config.messages import Claim
from ...dsp.chunks import Chunks, Cut
from ...dsp.front_end import BATCH_BLOCKS, listen
from ...dsp.types import BLOCK_FRAMES, Floats
from ..decisions.thresholds import Heard
from ..recognisers.interface import FRAMES, WIDE_FRAMES
from ..scoring.scorer import Question, Scorer
from .session import Session
from .statistics import Batch, Rows, stacked

_BATCH_CHUNKS = 128
_BATCH_LOOKS = 48
_LEAST_SHARE = 20  # blocks of each stream at once: with few, more streams' looks fall in one batch


class Engine:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.blocks_heard = 0
        # Once glibc has seen a block this large freed, it reuses arrays' memory instead of mapping each anew.
        np.empty(30 << 20, np.uint8)

    def step(self, sessions: Sequence[Session], most_blocks: int, *, patient: bool = False) -> list[Session]:
        """Take in up to so many blocks of each session's audio. Gives those that have more.

        If `patient`, audio that cannot change a decision yet may be left to wait.
        """
        listeners = [session.listener for session in sessions]
        before = sum([each.position for each in listeners])
        cuts = listen(listeners, self.scorer.recogniser.gate, most_blocks, patient=patient)
        self._recognise((sessions[index], cut) for index, cut in cuts)
        self.blocks_heard += (sum([each.position for each in listeners]) - before) // BLOCK_FRAMES
        for session in sessions:
            session.pass_time(session.listener.position)
        return [session for session in sessions if session.listener.is_behind]

    def advance(self, sessions: Sequence[Session]) -> None:
        """Take in all the whole blocks of audio that wait."""
        while sessions:
            sessions = self.step(sessions, max(BATCH_BLOCKS // len(sessions), _LEAST_SHARE))

    def interrupt(self, sessions: Sequence[Session]) -> None:
        """Take in audio to its last sample, and end the turns: whatever comes next does not follow on."""
        for session in sessions:
            session.listener.flush()
        self.advance(sessions)
        self._recognise((session, cut) for session in sessions for cut in session.listener.restart())

    def finish(self, sessions: Sequence[Session]) -> None:
        self.interrupt(sessions)
        for session in sessions:
            session.finish()

    def claim(self, claims: Sequence[tuple[Session, Claim]]) -> None:
        """Answer at once, from the speech that has been taken in. One claim for each session."""
        for session, claim in claims:
            session.verifier.set_claim(claim)
        self._answer_claims([session for session, _ in claims])

    def score_rows(self, rows: Sequence[tuple[Session, Floats]]) -> list[Heard]:
        """Any evidence, as its session would score it."""
        questions = [
            Question(each.roster, [at], (), each.wants_everyone) for at, (each, _) in enumerate(rows)
        ]
        heard = self.scorer.hear(stacked([[row] for _, row in rows]), questions)[0] if rows else {}
        return [heard[at] for at in range(len(rows))]

    def _answer_claims(self, sessions: Sequence[Session]) -> None:
        for session, (rows, heard) in zip(sessions, self._ask(sessions), strict=True):
            session.verify(*(None if row is None else heard[row] for row in (rows.voice, rows.recent)))

    def change_bank(self, scorer: Scorer, sessions: Sequence[Session]) -> None:
        """Streams keep their evidence, and claims on those who came, changed or went are answered anew."""
        former, self.scorer, catalogue = self.scorer, scorer, scorer.catalogue
        unchanged = former.catalogue.rows_unchanged(catalogue.checksums)
        former_columns = np.full(len(catalogue.voiceprints), -1)
        former_columns[: len(catalogue.speakers)] = [unchanged.get(each, -1) for each in catalogue.speakers]
        for feed, (site, cohort) in former.catalogue.sites.items():
            if (now := catalogue.sites.get(feed)) and now[0] == site and len(now[1]) == len(cohort):
                former_columns[now[1]] = cohort
        affected = []
        for session in sessions:
            known_before, session.roster = session.roster.panel.places, scorer.roster(session.address[0])
            session.evidence.convert(lambda row: scorer.recogniser.carry_over(row, former_columns))
            session.identifier.keep_to(session.roster.panel)
            if claim := session.verifier.claim:
                is_known = (claim.speaker in known_before, claim.speaker in session.roster.panel.places)
                if any(is_known) and not (all(is_known) and claim.speaker in unchanged):
                    session.start_voice()
                    affected.append(session)
        self._answer_claims(affected)

    def _recognise(self, cuts: Iterable[tuple[Session, Cut]]) -> None:
        recogniser, remaining = self.scorer.recogniser, iter(cuts)
        while batch := list(islice(remaining, _BATCH_CHUNKS)):
            evidence = recogniser.evidence(Chunks.gather([cut for _, cut in batch], recogniser.gate))
            waiting: dict[Session, deque[tuple[Floats, Cut]]] = defaultdict(deque)
            for (session, cut), chunk in zip(batch, evidence, strict=True):
                waiting[session].append(
                    (chunk if chunk[WIDE_FRAMES] else chunk[: recogniser.narrow_width], cut)
                )
            # In rounds, since a look may change what the stream's next chunk is added to.
            while due := {
                session: last
                for session, chunks in waiting.items()
                if (last := self._add_until_due(session, chunks))
            }:
                for (session, cut), answer in zip(due.items(), self._ask(list(due)), strict=True):
                    session.look(*answer, ends_turn=cut.ends_turn)

    @staticmethod
    def _add_until_due(session: Session, chunks: deque[tuple[Floats, Cut]]) -> Cut | None:
        """Gives the cut that calls for a look, if any does."""
        while chunks:
            chunk, cut = chunks.popleft()
            session.pass_time(max(cut.made_at, session.now))
            if cut.discards_earlier:
                session.discard_evidence()
            if chunk[FRAMES]:
                session.add(chunk, cut)
            if not cut.more_follows and session.evidence.take_look(ends_turn=cut.ends_turn):
                return cut
        return None

    def _ask(self, sessions: Sequence[Session]) -> Iterator[tuple[Rows, dict[int, Heard]]]:
        """For each session: its rows, and their scores."""
        for start in range(0, len(sessions), _BATCH_LOOKS):
            batch: Batch = []
            asked = [session.ask(batch) for session in sessions[start : start + _BATCH_LOOKS]]
            pairs = np.array([rows.pair for rows, _ in asked if rows.pair], np.intp).reshape(-1, 2)
            questions = [question for _, question in asked if question.rows]
            heard, ratios = self.scorer.hear(stacked(batch), questions, pairs) if batch else ({}, np.empty(0))
            for (_, recent), ratio in zip(pairs.tolist(), ratios.tolist(), strict=True):
                heard[recent].same_voice = ratio
            for rows, _ in asked:
                yield rows, heard
