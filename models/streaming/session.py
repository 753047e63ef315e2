"""One stream from start to end. It holds the stream's state, and the engine takes it through each stage.

    inbox -> take_blocks -> take_speech -> take_statistics -> next_query -> take_answer -> outbox

Nothing more leaves the inbox while earlier speech awaits a decision, so that all happens in order.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future

from ...config.messages import Claim, State
from ...dsp.cepstrum import RunningMean
from ...dsp.cutter import Cut
from ...dsp.frames import Blocks, Speech
from ...dsp.front_end import FrontEnd
from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..decisions.decider import Decider, DecisionPoint
from ..decisions.outbox import Address, Outbox, Publish
from ..decisions.presence import Losses
from ..recognisers.quality import FRAMES
from ..scoring.gallery import Candidates
from ..scoring.queries import Answer, Query
from ..scoring.scorer import Scorer
from .inbox import Audio, Break, Dropped, End, Event, Gap, Inbox, Unheard
from .second_opinion import Consultation
from .statistics import Accumulator

_HELD_TURN_GAP_S = 60.0  # well within a voice's lifetime, so that no turn outlasts it


class Session:
    def __init__(self, address: Address, scorer: Scorer, publish: Publish) -> None:
        settings, feed, embedder = scorer.settings, address[0], scorer.model.embedder
        self.address, self.inbox, self.outbox = address, Inbox(), Outbox(address, scorer.model.id, publish)
        self.decider = Decider(
            self.outbox, scorer.candidates(feed), settings, gives_names=not settings.rules(feed).verify_only
        )
        self.holds_turn = False  # whether silence leaves the turn open
        self.is_finished = False
        self.fault: Exception | None = None
        self.cuts: list[Cut] = []  # that await their statistics
        self.review: Future[Floats] | None = None  # the neural model's result, which the stream waits for
        self.is_deciding = False  # whether `next_query` has anything to do

        self._consultation = Consultation(embedder) if embedder else None
        self._waveform = self._consultation.waveform if self._consultation else None
        self._turn_silence_s = settings.turn_silence_s
        self._front_end = FrontEnd(settings.turn_silence_s, scorer.recogniser.gate)
        self.listeners = self._front_end.listeners  # to which the owner may add
        if self._waveform:
            self.listeners.append(self._waveform.add)
        self._statistics, self._losses = Accumulator(), Losses()
        self._chunks: deque[tuple[Cut, Floats]] = deque()  # that await their turn to be added
        self._due: Cut | None = None  # the cut at which a decision is due
        self._is_claim_due = False
        self._is_opening = True  # until the first seconds of speech have been heard again
        self._ending: Break | End | None = None  # which takes effect after the turn's last decision

    # What the stream's owner may ask, and do.

    @property
    def received_s(self) -> float:
        return self._front_end.received_s

    @property
    def backlog_s(self) -> float:
        """The audio that has left the inbox, and has not been heard yet."""
        return self._front_end.received_s - self._front_end.position / FRAMES_PER_SECOND

    @property
    def waiting_bytes(self) -> int:
        return self.inbox.waiting_bytes + self._front_end.waiting_bytes

    @property
    def is_behind(self) -> bool:
        """Whether it has more audio than the last step could take."""
        return self._front_end.is_behind and not self.review

    @property
    def has_work(self) -> bool:
        return bool(self.inbox.events) or self.is_deciding or self._front_end.is_behind

    @property
    def has_open_turn(self) -> bool:
        """Whether audio has come since the last break."""
        return self._front_end.is_open

    def announce(self) -> None:
        self.outbox.send(State, state="started", reason=None)

    def count_silence(self, seconds: float) -> None:
        """Count time in which the sender sent nothing towards the voice's lifetime."""
        self.decider.lifetime.wait(seconds)
        if self._front_end.position > self.decider.lifetime.expires_at:
            self.inbox.put(Break(forgets_voice="voice_expired"))

    def abandon(self, reason: str, lost_s: float | None = None) -> None:
        """End at once. What goes unheard cannot be vouched for, so an accept is withdrawn."""
        self._stop()
        self.is_finished = True
        self.decider.abandon(reason)
        self.outbox.send(State, state="refused", reason=reason, lost_s=lost_s)

    def fail(self, fault: Exception) -> None:
        """Do no more work. The owner is to `abandon` the stream, or raise the fault."""
        self.fault = fault
        self._stop()

    def _stop(self) -> None:
        self.inbox.discard()
        self._front_end.discard_audio()
        if self.review:
            self.review.cancel()
        self.review = None
        self._chunks.clear()
        self.cuts, self._due, self._ending, self._is_claim_due, self.is_deciding = (
            [],
            None,
            None,
            False,
            False,
        )

    # From the inbox to cuts of speech.

    def take_blocks(self, most: int, patient: bool) -> Blocks | None:
        """The next audio, up to any other event. If `patient`, audio that can change nothing yet may wait."""
        events, front_end = self.inbox.events, self._front_end
        while events and not self.is_deciding:
            event = events[0]
            if type(event) is Audio and not event.is_skipped and front_end.accepts(event.source):
                front_end.write(event.source, event.data)
                events.popleft()
            elif front_end.has_blocks:
                break
            else:
                self._take_event(events.popleft())
        return None if self.is_deciding else front_end.take_blocks(most, patient=patient and not events)

    def _take_event(self, event: Event) -> None:
        """All the whole blocks before it have been heard."""
        events, front_end = self.inbox.events, self._front_end
        match event:
            case Audio() if front_end.is_open:  # in another format
                events.extendleft([event, Break()])
            case Audio():
                front_end.skip(event.source, len(event.data))
            case Gap():
                self.decider.lifetime.refund(event.seconds)
                front_end.bridge(event.seconds)
            case Unheard() if self._losses.overflows(event.seconds, front_end.heard_s):
                events.appendleft(Break(forgets_voice=event.reason))
            case Dropped():
                self.outbox.send(State, state="dropped", reason=event.reason)
            case Claim():
                self.decider.verifier.set_claim(event)
                self._is_claim_due = self.is_deciding = True
            case Break() | End() if not front_end.is_flushed:
                front_end.flush()
                events.appendleft(event)
            case Break() | End():
                if isinstance(event, Break) and event.holds_turn is not None:
                    self.holds_turn = event.holds_turn
                self.cuts = front_end.restart(_HELD_TURN_GAP_S if self.holds_turn else self._turn_silence_s)
                self._ending, self.is_deciding = event, True
        if not self.is_deciding:
            self._pass_time(front_end.position)

    def take_speech(self, blocks: Blocks, speech: Speech) -> None:
        if cuts := self._front_end.cut(blocks, speech):
            self.cuts, self.is_deciding = cuts, True
        else:
            self._pass_time(self._front_end.position)

    # From cuts to decisions.

    @property
    def mean(self) -> RunningMean:
        return self._front_end.mean

    def take_statistics(self, rows: Sequence[Floats], mean: RunningMean) -> None:
        """A row for each of `cuts`, and the running mean after them."""
        self._chunks.extend(zip(self.cuts, rows, strict=True))
        self.cuts, self._front_end.mean = [], mean

    def next_query(self) -> Query | None:
        """Add up the chunks as far as the next decision point, and say what must be scored there."""
        if (review := self.review) and self._consultation:
            if not review.done():
                return None
            self.review = None
            self._consultation.take(review.result())
        while self._chunks and not (self._due or self._is_claim_due):
            self._add(*self._chunks.popleft())
        if self._due or self._is_claim_due:
            query = self.decider.query(self._statistics.parts_of, for_claim=not self._due)
            query.is_opening = self._is_opening
            if self._consultation and query.statistics:
                positions = self.decider.tracker.positions
                query.embeddings = self._consultation.embeddings(
                    {each: positions[each] for each in query.statistics}
                )
            return query
        self._pass_time(self._front_end.position)
        self._complete_ending()
        self.is_deciding = False
        return None

    def _add(self, cut: Cut, chunk: Floats) -> None:
        self._pass_time(cut.made_at)
        if cut.discards_earlier:
            self._is_opening = False
            self.decider.discard_speech()
            self._statistics.keep(self.decider.tracker.marks)
        if self._waveform:
            self._waveform.advance(cut.end)
        if frames := int(chunk[FRAMES]):
            self._statistics.add(chunk, self.decider.tracker.marks)
            self.decider.add_speech(frames, cut.start, cut.end)
        self.on_chunk(cut, chunk)
        if not cut.more_follows and self.decider.is_due(ends_turn=cut.ends_turn):
            self._due = cut

    def take_answer(self, answer: Answer) -> None:
        """Decide on it, unless the neural model is to be asked first. Then the same query comes again."""
        if self._consultation and answer:
            is_urgent = self._due is None or self._due.ends_turn
            self.review = self._consultation.ask(answer, self.decider, is_urgent=is_urgent)
        if self.review:
            return
        if cut := self._due:
            self._due = None
            self.on_decision(self.decider.decide(answer, ends_turn=cut.ends_turn))
            self._statistics.keep(self.decider.tracker.marks)
        else:
            self._is_claim_due = False
            self.decider.answer_claim(answer)

    def _pass_time(self, position: int) -> None:
        if self.decider.pass_time(position):
            self._statistics.keep(self.decider.tracker.marks)

    def _complete_ending(self) -> None:
        ending, self._ending = self._ending, None
        if isinstance(ending, End):
            self.decider.finish()
            self._statistics = Accumulator()
            self.is_finished = True
            self.outbox.send(State, state="ended", reason=ending.reason, lost_s=ending.lost_s)
        elif ending and ending.forgets_voice:
            self.decider.forget_voice(ending.forgets_voice)
            self._statistics.keep(self.decider.tracker.marks)

    def change_bank(
        self, candidates: Candidates, unchanged: Collection[str], convert: Callable[[Floats], Floats]
    ) -> None:
        """Keep the speech so far, as `convert` gives it."""
        self._statistics.convert(convert)
        self._chunks = deque((cut, convert(chunk)) for cut, chunk in self._chunks)
        if self.decider.change_candidates(candidates, unchanged):
            self._is_claim_due = self.is_deciding = True

    def on_chunk(self, cut: Cut, chunk: Floats) -> None:
        """For subclasses: called with each chunk's statistics, as they are added."""

    def on_decision(self, point: DecisionPoint) -> None:
        """For subclasses: called after each decision point."""
