"""One stream from start to end. It holds the stream's state, and the engine takes it through each stage.

    inbox -> take_blocks -> take_speech -> take_statistics -> next_query -> take_answer -> outbox

Nothing more leaves the inbox while earlier speech awaits a decision, so that all happens in order.
"""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from ...config.messages import Claim, State
from ...dsp.cepstrum import RunningMean
from ...dsp.cutter import Cut
from ...dsp.frames import Blocks, Speech
from ...dsp.front_end import FrontEnd
from ...dsp.types import FRAMES_PER_SECOND, Floats
from ..decisions.attention import SPOT_FRAMES
from ..decisions.decider import Decider, DecisionPoint
from ..decisions.outbox import Address, Outbox, Publish
from ..decisions.presence import Losses
from ..decisions.watchlist import Watcher
from ..recognisers.quality import FRAMES
from ..scoring.queries import Answer, Query
from ..scoring.scorer import Scorer
from .inbox import Audio, Break, Dropped, End, Event, Gap, Inbox, Unheard
from .second_opinion import Consultation
from .statistics import Accumulator

_HELD_TURN_GAP_S = 60.0  # well within a voice's lifetime, so that no turn outlasts it


@dataclass(slots=True)
class _SpotCheck:
    period: list[Cut]  # that are passed over if it passes; its last few are heard
    heard: Sequence[tuple[Cut, Floats]] = ()
    mean: RunningMean | None = None  # after those


class Session:
    def __init__(self, address: Address, scorer: Scorer, publish: Publish) -> None:
        settings, feed, embedder = scorer.settings, address[0], scorer.model.embedder
        self.address, self.inbox, self.outbox = address, Inbox(), Outbox(address, scorer.model.id, publish)
        rules, watcher = settings.rules(feed), None
        if rules.watchlist:
            watcher = Watcher(self.outbox, rules.watchlist, scorer.listed(feed), settings.false_alarm_rate)
        self.decider = Decider(
            self.outbox,
            scorer.candidates(feed),
            settings,
            gives_names=not rules.verify_only,
            watcher=watcher,
            is_room=settings.is_home(feed),
        )
        self.holds_turn = False  # whether silence leaves the turn open
        self.is_finished = False
        self.fault: Exception | None = None
        self.cuts: list[Cut] = []  # that await their statistics
        self._held: list[Cut] = []  # that wait until there is enough for a decision or a spot check
        self._spot: _SpotCheck | None = None
        self._must_hear: Cut | None = None  # up to here all is heard, and then decided on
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
        self._is_claim_due = self._is_forced = False
        self._frames_wanted, self._blocks_wanted = self.decider.frames_wanted, 1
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
        return self.inbox.is_ripe or self.is_deciding or self._front_end.is_behind

    @property
    def has_open_turn(self) -> bool:
        """Whether audio has come since the last break."""
        return self._front_end.is_open

    @property
    def accepted_call(self) -> tuple[str, bytes] | None:
        """The speaker who was accepted, and the fingerprint to keep for them, if the settings keep any."""
        speaker = self.decider.verifier.last_accepted
        return (speaker, kept) if speaker and (kept := self.decider.replays.call_fingerprint) else None

    def announce(self) -> None:
        self.outbox.send(State, state="started", reason=None)

    def count_silence(self, seconds: float) -> None:
        """Count time in which the sender sent nothing towards the voice's lifetime."""
        lifetime = self.decider.lifetime
        if self._front_end.position + seconds * FRAMES_PER_SECOND > lifetime.expires_at:
            # In its turn, since any speech that is still held came before the silence.
            self.inbox.put(Break(forgets_voice="voice_expired"))
        else:
            lifetime.wait(seconds)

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
        self._held.clear()
        self._spot = self._must_hear = None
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
        inbox, events, front_end = self.inbox, self.inbox.events, self._front_end
        while events and not self.is_deciding:
            event = events[0]
            if type(event) is Audio and not event.is_skipped and front_end.accepts(event.source):
                inbox.take()
                front_end.write(event.source, event.data)
            elif front_end.has_blocks:
                break
            else:
                self._take_event(inbox.take())
        inbox.is_ripe, inbox.wanted_bytes = bool(events), 0
        if self.is_deciding:
            return None
        blocks = front_end.take_blocks(most, self._blocks_wanted if patient and not events else 1)
        if not blocks:
            self._rest()
        return blocks

    def _rest(self) -> None:
        """Tell the inbox how much audio may gather before there is anything to do."""
        self._blocks_wanted = self._front_end.blocks_wanted(self._frames_wanted)
        self.inbox.wanted_bytes = wanted = self._front_end.bytes_short_of(self._blocks_wanted)
        if wanted <= 0 and self._front_end.is_open:
            self.inbox.is_ripe = True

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
            case Claim() if self._held:  # which is answered from all the speech before it
                self.decider.listen_closely()
                self._must_hear, self.is_deciding = self._held[-1], True
                events.appendleft(event)
            case Claim():
                self.decider.listen_closely()
                self.decider.verifier.set_claim(event)
                self._is_claim_due = self.is_deciding = True
            case Break() | End() if not front_end.is_flushed:
                front_end.flush()
                events.appendleft(event)
            case Break() | End():
                if isinstance(event, Break) and event.holds_turn is not None:
                    self.holds_turn = event.holds_turn
                self._held += front_end.restart(_HELD_TURN_GAP_S if self.holds_turn else self._turn_silence_s)
                self._ending, self.is_deciding = event, True
        if self.is_deciding:
            self._plan()
        else:
            self._keep_time()

    def take_speech(self, blocks: Blocks, speech: Speech) -> None:
        self.decider.replays.hear(self._front_end.position, speech.codes)
        if cuts := self._front_end.cut(blocks, speech):
            self._held += cuts
            self._plan()
            self.is_deciding = bool(self.cuts or self._due)
        if not self.is_deciding:
            self._keep_time()
            self._rest()

    def _plan(self) -> None:
        """Choose the cuts to hear next, if enough are held.

        Never past the next decision point, since that may change which of the later ones are heard.
        """
        wanted, count = self.decider.frames_wanted, 0
        for count, cut in enumerate(self._held, 1):  # noqa: B007
            wanted -= cut.frames
            if not cut.more_follows and (
                wanted <= 0 or cut.ends_turn or cut.is_repeat or cut is self._must_hear
            ):
                break
        else:
            self._frames_wanted = max(wanted, 1)
            return
        cuts = self._held[:count]
        if not self.decider.is_sampling:
            self.cuts, self._held[:count] = cuts, []
            return
        heard: list[Cut] = []
        while len(heard) < count and sum(each.frames for each in heard) < SPOT_FRAMES:
            heard = cuts[-len(heard) - 1 :]
        if sum(each.frames for each in heard) >= SPOT_FRAMES:
            self.cuts, self._spot = heard, _SpotCheck(cuts)
        else:
            self._pass_over(_SpotCheck(cuts))
            if not self._due:
                self._plan()

    # From cuts to decisions.

    @property
    def mean(self) -> RunningMean:
        return self._front_end.mean

    def take_statistics(self, rows: Sequence[Floats], mean: RunningMean) -> None:
        """A row for each of `cuts`, and the running mean after them."""
        heard, self.cuts = list(zip(self.cuts, rows, strict=True)), []
        if self._spot:
            self._spot.heard, self._spot.mean = heard, mean
        else:
            self._chunks.extend(heard)
            self._front_end.mean = mean

    def prepare(self) -> bool:
        """Add up the chunks as far as the next decision point. Tells whether there is more to do."""
        while self._chunks and not (self._due or self._is_claim_due):
            self._add(*self._chunks.popleft())
        if self.is_deciding and not self._has_task:
            self._plan()
        if self.is_deciding and not self._has_task:
            self._keep_time()
            self._complete_ending()
            self.is_deciding = False
            self._rest()
        return self.is_deciding

    @property
    def _has_task(self) -> bool:
        return bool(self._due or self._is_claim_due or self._spot or self.cuts)

    def next_query(self) -> Query | None:
        """What must be scored now. None also when more `cuts` must be heard first."""
        if (review := self.review) and self._consultation:
            if not review.done():
                return None
            self.review = None
            self._consultation.take(review.result())
        if not self.prepare():
            return None
        if self._due or self._is_claim_due:
            return self._decision_query()
        if (spot := self._spot) and not self.cuts:
            return self.decider.spot_query([row for _, row in spot.heard], SPOT_FRAMES)
        return None

    def _decision_query(self) -> Query:
        query = self.decider.query(self._statistics.parts_of, for_claim=not self._due)
        query.is_opening = self._is_opening
        if self._consultation and query.statistics:
            positions = self.decider.tracker.positions
            query.embeddings = self._consultation.embeddings(
                {each: positions[each] for each in query.statistics}
            )
        return query

    def _add(self, cut: Cut, chunk: Floats) -> None:
        self._pass_time(cut.made_at)
        if cut.discards_earlier:
            self._is_opening = False
            self.decider.discard_opening()
            self._statistics.keep(self.decider.tracker.marks)
        if self._waveform:
            self._waveform.advance(cut.end)
        if frames := int(chunk[FRAMES]):
            self._statistics.add(chunk, self.decider.tracker.marks)
            self.decider.add_speech(frames, cut.start, cut.end)
        self.on_chunk(cut, chunk)
        if is_awaited := cut is self._must_hear:
            self._must_hear = None
        is_forced = cut.ends_turn or (is_awaited and self._is_forced)
        if not cut.more_follows and self.decider.is_due(is_forced=is_forced):
            self._due, self._is_forced = cut, self._is_forced and not is_awaited

    def _pass_over(self, spot: _SpotCheck) -> None:
        period, last, marks = spot.period, spot.period[-1], self.decider.tracker.marks
        del self._held[: len(period)]
        self.decider.pass_time(last.made_at)
        frames = sum(each.frames for each in period)
        self.on_passed_over(frames - sum(int(chunk[FRAMES]) for _, chunk in spot.heard))
        for cut, chunk in spot.heard:
            self._statistics.add(chunk, marks)
            self.on_chunk(cut, chunk)
        self.decider.pass_over(frames, period[0].start, last.end, was_checked=bool(spot.heard))
        self._statistics.keep(self.decider.tracker.marks)
        self._front_end.mean = spot.mean or (self.mean.into_next_turn() if last.ends_turn else self.mean)
        if self._waveform:
            self._waveform.advance(last.end)
        if last.ends_turn and (point := self.decider.end_turn_as_it_stands()):
            self.on_decision(point)
        elif last.ends_turn:
            self._due = last

    def _take_spot_check(self, spot: _SpotCheck, answer: Answer) -> None:
        self._spot = None
        if (outcome := self.decider.check(*answer.values())) == "passed":
            self._pass_over(spot)
        elif outcome == "failed" or spot.period[-1].ends_turn:
            self.decider.listen_closely()
            self._must_hear, self._is_forced = spot.period[-1], True

    def take_answer(self, answer: Answer) -> None:
        """Decide on it, unless more must be known first. Then the query comes again."""
        if self._spot:
            self._take_spot_check(self._spot, answer)
            return
        if self._due and self.decider.doubts(answer):
            return
        if self._consultation and answer:
            if self._due and self._consultation.lends(answer, self.decider):
                return
            is_urgent = self._due is None or self._due.ends_turn
            self.review = self._consultation.ask(answer, self.decider, is_urgent=is_urgent)
        if self.review:
            return
        if cut := self._due:
            self._due, may_relax = None, not (self._is_opening or self._must_hear)
            self.on_decision(self.decider.decide(answer, ends_turn=cut.ends_turn, may_relax=may_relax))
            self._statistics.keep(self.decider.tracker.marks)
        else:
            self._is_claim_due = False
            self.decider.answer_claim(answer)

    def _keep_time(self) -> None:
        """Not while cuts are held, since they will be decided on at their own time."""
        if not self._held:
            self._pass_time(self._front_end.position)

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
        self, scorer: Scorer, changed: Collection[str], convert: Callable[[Floats], Floats]
    ) -> None:
        """Keep the speech so far, as `convert` gives it. `changed` are those with a new voiceprint."""
        feed = self.address[0]
        if changed:
            self.decider.replays.note_enrolled(changed, round(self.received_s * FRAMES_PER_SECOND))
        if self.decider.watcher:
            self.decider.change_watchlist(scorer.listed(feed), changed)
        self._statistics.convert(convert)
        self._chunks = deque((cut, convert(chunk)) for cut, chunk in self._chunks)
        if self.decider.change_candidates(scorer.candidates(feed), changed):
            self._is_claim_due = self.is_deciding = True

    def on_chunk(self, cut: Cut, chunk: Floats) -> None:
        """For subclasses: called with each chunk's statistics, as they are added."""

    def on_passed_over(self, frames: int) -> None:
        """For subclasses: called for speech that is counted as the known voice's, without being scored."""

    def on_decision(self, point: DecisionPoint) -> None:
        """For subclasses: called after each decision point."""
