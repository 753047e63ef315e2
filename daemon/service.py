"""The service: feeds and the tick, from start-up to a clean exit."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from ..config.errors import SpeakerdError, counted
from ..config.messages import Message, to_json
from ..config.settings import Endpoint, Settings
from ..library.bank import Bank
from ..models.bank.history import Actor
from ..models.bank.store import Store
from ..models.bank.voiceprints import load_scorer
from ..models.scoring.model import load_model
from ..models.streaming.engine import Engine
from .administration import Administration
from .feeds import microphone
from .feeds.audiosocket import listen_for_audiosocket
from .feeds.hermes import HermesFeed
from .feeds.native import NativeFeed
from .feeds.rtp import RtpFeed
from .feeds.rtp_socket import listen_for_rtp
from .home.enrolling import RoomEnrolment
from .home.rooms import Rooms
from .home.speakers import RoomSpeakers
from .live_bank import LiveBank, in_background
from .mqtt.admin import Admin
from .mqtt.connection import Connection
from .mqtt.embedded import embedded_broker
from .mqtt.peers import greet_peers
from .notify import Notifier
from .recent_audio import RecentAudio
from .rehearsal import rehearse
from .streams import Streams
from .tick import Ticker
from .worker import Worker
lazy from .feeds.websocket import listen_for_websockets
lazy from .feeds.wyoming import Proxy
lazy from .http.api import serve_api
lazy from .http.events import Events
lazy from .http.metrics import Metrics
lazy from .http.speakers import SpeakerOperations
lazy from .http.streams import StreamOperations
lazy from .http.upkeep import UpkeepOperations
lazy from .http.verdicts import Verdicts

log = logging.getLogger(__name__)

_BROKER_PATIENCE_S = 5


def load_engine(settings: Settings) -> Engine:
    def rebuilding(made: Iterable[object], _: str, total: int) -> Iterator[object]:
        log.info("making %s for this model", counted(total, "voiceprint"))
        for each in chain([None], made):
            Notifier().send("EXTEND_TIMEOUT_USEC=60000000")
            yield each

    model = load_model(settings)
    if model.second_opinion and not model.second_opinion.network.is_calibrated:
        log.warning("the neural model is not the one that was calibrated, so decisions are cautious")
    with Store(settings.bank, Actor("retention", settings.history_days), create=True) as bank:
        bank.expire()
        scorer = load_scorer(bank, model, settings, rebuilding)
        enrolled = counted(len(scorer.gallery.speakers), "speaker")
        log.info("%s from %s, model %s", enrolled, bank.name, model.id)
        if bank.cache.calibrated_models() and not scorer.gallery.sites:
            log.warning("the bank's calibration is for another model; run `speakerd calibrate` again")
    if not scorer.gallery.speakers:
        log.warning("everyone is unknown until you run `speakerd enroll`")
    gc.freeze()  # what is loaded stays, so the collector need not walk through it during calls
    return Engine(scorer)


def served_feeds(settings: Settings) -> list[str]:
    """Streams that come by another protocol still take their claims from the broker."""
    own = {
        "local": settings.mic,
        "hermes": settings.hermes,
        "wyoming": settings.wyoming,
        "rtp": settings.rtp,
        "audiosocket": settings.audiosocket,
        "twilio": settings.websocket,
        "freeswitch": settings.websocket,
    }
    return sorted({*settings.feeds, *filter(own.get, own)}) if settings.feeds else ["+"]


class Service:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._topics, self._broker = settings, settings.topics, settings.broker_address
        self._notifier = Notifier()
        self._connection = Connection(self._broker, self._topics.status(settings.instance))
        self._observers: list[Callable[[Message], None]] = []
        self._streams = Streams(engine, settings, self._publish, rehearse(engine))
        self._library, self._worker = Bank(settings, create=False, interface="retention"), Worker(settings)
        self._ticker, self._bank = Ticker(self._streams), LiveBank(self._streams, self._worker)
        self._recent = RecentAudio(settings)
        self._streams.on_open.append(self._recent.on_open)
        self._streams.on_finished.append(
            lambda each: self._library.journal.note_call(each.session.accepted_call)
        )
        self._observers += [self._recent.on_message, self._record]
        self._administration = Administration(
            self._streams, self._library, self._bank, self._worker, self._recent
        )
        self._admin = Admin(self._administration, self._connection)
        self._available: dict[str, bool] = {}
        self.ready = asyncio.Event()

        self._rtp = RtpFeed(self._streams, "datagrams")
        feed = NativeFeed(self._streams, self._rtp)
        self._connection.on_lost.append(self._streams.lose_broker)
        self._streams.broker_silence_s = self._connection.silence_s
        self._streams.broker_bytes = self._connection.received_bytes
        for name in served_feeds(settings):
            self._connection.subscribe(f"{self._topics.prefix}/in/{name}/#", feed.route)
        if settings.hermes:
            HermesFeed(self._streams, self._connection)
        if settings.home_assistant:
            rooms = Rooms(settings, self._connection)
            self._observers += [rooms.on_message, RoomSpeakers(self._streams, self._connection).on_message]
            if settings.admin_commands:
                RoomEnrolment(rooms, self._administration, self._connection)
        greet_peers(settings, self._connection)
        self._connection.on_online.append(self._announce_microphones)

    def _publish(self, message: Message) -> None:
        topic = self._topics.out(message.feed, message.stream, message.kind)
        self._connection.publish(topic, to_json(message), is_passing=not getattr(message, "final", True))
        for observe in self._observers:
            observe(message)

    def _record(self, message: Message) -> None:
        address, streams = (message.feed, message.stream), self._streams
        stream = streams.ending.get(address) or streams.live.get(address)
        self._library.journal.note(
            message, stream.claimed_by if stream and message.kind == "verification" else "daemon"
        )

    def _findings(self) -> dict[str, str | SpeakerdError]:
        is_online, problem = self._connection.online.is_set(), self._library.journal.problem
        found: dict[str, str | SpeakerdError] = {
            "broker": f"connected to {self._broker}"
            if is_online
            else SpeakerdError(f"no connection to {self._broker}"),
            "history": SpeakerdError(problem)
            if problem
            else f"kept for {self._settings.history_days:g} days",
        }
        for room, is_available in self._available.items():
            found[f"microphone {room}"] = (
                "listening" if is_available else SpeakerdError("it is unplugged or in use")
            )
        return found

    async def _serve_http(self, endpoint: Endpoint, stack: contextlib.AsyncExitStack) -> None:
        verdicts, events, listener = Verdicts(), Events(self._settings), Worker(self._settings)
        self._observers += [verdicts.on_message, events.on_message]
        self._administration.on_enrolment.append(events.on_enrolment)
        self._bank.on_change.append(lambda gallery: verdicts.keep_only({*gallery.speakers, *gallery.lacking}))
        parts = (
            StreamOperations(self._streams, verdicts, self._rtp),
            SpeakerOperations(self._administration, listener),
            UpkeepOperations(self._administration, self._streams, self._findings),
            events,
        )
        await stack.enter_async_context(
            serve_api(endpoint, self._settings, [op for each in parts for op in each.operations])
        )
        stack.push_async_callback(listener.stop)

    def _set_available(self, room: str, is_available: bool) -> None:
        self._available[room] = is_available
        topic = self._topics.room(microphone.FEED, room, "available")
        self._connection.publish(topic, b"online" if is_available else b"offline", retain=True)

    def _announce_microphones(self) -> None:
        """A broker that restarts may have lost what was retained."""
        for room, is_available in self._available.items():
            self._set_available(room, is_available)

    async def _listen(self, stack: contextlib.AsyncExitStack) -> None:
        settings, streams = self._settings, self._streams
        if settings.rtp:
            stack.enter_context(listen_for_rtp(settings.rtp, self._rtp, streams.engine))
        if settings.audiosocket:
            await stack.enter_async_context(listen_for_audiosocket(settings.audiosocket, streams))
        if settings.websocket:
            await stack.enter_async_context(listen_for_websockets(settings.websocket, streams))
        for room, proxy in settings.wyoming.items():
            room_proxy = Proxy(
                room, proxy, streams, self._connection, self._administration.gatherings.running
            )
            self._observers.append(room_proxy.on_message)
            await stack.enter_async_context(room_proxy.listening())
        if settings.http:
            await self._serve_http(settings.http, stack)
        if settings.metrics:
            metrics = Metrics(streams, self._ticker, self._bank, self._connection)
            self._observers.append(metrics.on_message)
            stack.enter_context(metrics.served(settings.metrics))

    async def _announce(self, stop: asyncio.Event) -> None:
        """Ready means subscribed; but a broker that is down must not fail the unit, as we keep trying."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._connection.online.wait(), _BROKER_PATIENCE_S)
        self._notifier.send("READY=1")
        self.ready.set()
        await stop.wait()

    async def serve(self, stop: asyncio.Event) -> None:
        """Run until `stop` is set, then publish the final decisions and `offline`."""
        async with contextlib.AsyncExitStack() as stack:
            if self._settings.broker is None:
                await stack.enter_async_context(embedded_broker(self._broker.port))
                log.info(
                    "no broker is configured, so an embedded one listens on %s (this machine only)",
                    self._broker,
                )
            await self._listen(stack)
            work: list[Coroutine[Any, Any, None]] = [
                self._connection.run(),
                self._ticker.run(self._notifier),
                self._bank.watch(),
                self._bank.make_voiceprints(),
                self._recent.keep_sweeping(),
                *(
                    microphone.feed_microphone(
                        room, device, self._streams, partial(self._set_available, room)
                    )
                    for room, device in self._settings.mic.items()
                ),
            ]
            tasks = [asyncio.create_task(each) for each in (*work, self._announce(stop))]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                self._notifier.send("STOPPING=1")
                await self._admin.stop()
                await self._administration.stop()
                self._ticker.shut_down()
                await self._connection.sign_off()
                for task in done:
                    task.result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                await self._worker.stop()
                await in_background(self._library.journal.flush)
