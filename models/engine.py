"""The one path for all audio: gate, features, evidence and looks, for all streams in one batch.

What comes out depends only on each stream's own samples, never on how they arrived or on the
other streams in the batch.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from ..config.messages import Claim
from ..dsp.chunks import Chunks, Cut
from ..dsp.listener import listen
from ..dsp.types import Floats
from .evidence import Rows
from .recogniser import FRAMES, QUALITY
from .rules import Heard
from .scorer import Scorer
from .session import Session

_BATCH_CHUNKS = 96


class Engine:
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def advance(self, sessions: Sequence[Session]) -> None:
        """Take in all the whole blocks of audio that wait."""
        cuts = listen([session.listener for session in sessions], self.scorer.model.gate)
        self._recognise((sessions[index], cut) for index, cut in cuts)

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

    def claim(self, session: Session, claim: Claim) -> None:
        """Answer at once, from the speech so far."""
        self.advance([session])
        session.verifier.set_claim(claim)
        batch: list[Floats] = []
        rows = session.evidence.offer(batch, with_voice=True)
        heard, _ = self.score(batch, [])
        session.verify(*(None if row is None else heard(row) for row in (rows.voice, rows.recent)))

    def score(
        self, batch: list[Floats], pairs: list[tuple[int, int]]
    ) -> tuple[Callable[[int], Heard], list[float]]:
        if not batch:
            return list[Heard]().__getitem__, []
        evidence = np.array(batch)
        scores, same_voice = self.scorer.score(evidence, np.array(pairs, np.intp).reshape(-1, 2))
        return lambda row: Heard(evidence[row, :QUALITY], scores[row]), same_voice.tolist()

    def _recognise(self, cuts: Iterable[tuple[Session, Cut]]) -> None:
        model, remaining = self.scorer.model, iter(cuts)
        while batch := list(islice(remaining, _BATCH_CHUNKS)):
            evidence = model.recogniser.evidence(Chunks.gather([cut for _, cut in batch], model.gate))
            waiting: dict[Session, deque[tuple[Floats, Cut]]] = defaultdict(deque)
            for (session, cut), chunk in zip(batch, evidence, strict=True):
                waiting[session].append((chunk, cut))
            # In rounds, since a look may change what the stream's next chunk is added to.
            while due := [
                look for session, chunks in waiting.items() if (look := self._add_until_due(session, chunks))
            ]:
                self._look(due)

    @staticmethod
    def _add_until_due(session: Session, chunks: deque[tuple[Floats, Cut]]) -> tuple[Session, bool] | None:
        while chunks:
            chunk, cut = chunks.popleft()
            if chunk[FRAMES]:
                session.add(chunk, cut)
            if session.evidence.turn is not None and (cut.ends_turn or session.evidence.is_due):
                session.evidence.unseen = 0
                return session, cut.ends_turn
        return None

    def _look(self, due: list[tuple[Session, bool]]) -> None:
        batch: list[Floats] = []
        offers: list[Rows] = [
            session.evidence.offer(batch, with_voice=session.wants_voice) for session, _ in due
        ]
        heard, ratios = self.score(batch, [rows.pair for rows in offers if rows.pair])
        same_voice = iter(ratios)
        for (session, ends_turn), rows in zip(due, offers, strict=True):
            session.look(rows, heard, next(same_voice) if rows.pair else None, ends_turn=ends_turn)
