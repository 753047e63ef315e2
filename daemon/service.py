"""The service: feeds and the tick, from start-up to a clean exit."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator, Sequence

from ..config.messages import Message, to_json
from ..config.settings import Settings
from ..models.bank import Bank
from ..models.engine import Engine
from ..models.scorer import Scorer, load_voiceprints
from ..models.store import load_model
from .embedded import embedded_broker
from .microphone import feed_microphone
from .mqtt import Connection
from .mqtt_feed import MqttFeed
from .notify import Notifier
from .streams import Streams

log = logging.getLogger(__name__)

TICK_S = 0.02
_MOST_ELAPSED_S = 0.1  # a stall of ours must not pass for the senders' silence
_BROKER_PATIENCE_S = 5


def _load_engine(settings: Settings, notifier: Notifier) -> Engine:
    def rebuilding(speakers: Sequence[str]) -> Iterator[str]:
        log.info("making %d voiceprints for this model", len(speakers))
        for speaker in speakers:
            notifier.send("EXTEND_TIMEOUT_USEC=60000000")
            yield speaker

    model = load_model(settings.recogniser, settings.model)
    with Bank(settings.bank, create=True) as bank:
        scorer = Scorer(model, load_voiceprints(bank, model, rebuilding))
    log.info("%d speakers from %s, model %s", len(scorer.speakers), settings.bank, model.id)
    if not scorer.speakers:
        log.warning("everyone will be unknown until you run `speakerd enroll` and restart")
    return Engine(scorer)


async def _tick(streams: Streams, notifier: Notifier) -> None:
    last = time.monotonic()
    while True:
        if not streams.busy.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(notifier.watchdog_interval_s):
                    await streams.busy.wait()
        # Never straight away, so that the feeds get their turn under any load.
        await asyncio.sleep(max(last + TICK_S - time.monotonic(), 0.002))
        elapsed_s, last = time.monotonic() - last, time.monotonic()
        streams.tick(min(elapsed_s, _MOST_ELAPSED_S))
        notifier.feed_watchdog()


async def _announce(connection: Connection, notifier: Notifier, ready: asyncio.Event) -> None:
    """Ready means subscribed; but a broker that is down must not fail the unit, as we keep trying."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(connection.online.wait(), _BROKER_PATIENCE_S)
    notifier.send("READY=1")
    ready.set()


async def serve(settings: Settings, stop: asyncio.Event, ready: asyncio.Event | None = None) -> None:
    """Run until `stop` is set, then publish the final decisions and `offline`."""
    notifier, topics, broker = Notifier(), settings.topics, settings.broker_address
    engine = _load_engine(settings, notifier)
    connection = Connection(broker, f"{topics.prefix}/in/#", topics.status(settings.instance))

    def publish(message: Message) -> None:
        connection.publish(topics.out(message.feed, message.stream, message.kind), to_json(message))

    streams = Streams(engine, settings, publish)
    async with contextlib.AsyncExitStack() as stack:
        if settings.broker is None:
            await stack.enter_async_context(embedded_broker(broker.port))
            log.info("no broker is configured, so an embedded one listens on %s (this machine only)", broker)
        feed = MqttFeed(topics, streams)
        work = [connection.run(feed.receive), _tick(streams, notifier), stop.wait()]
        if settings.mic is not None:
            work.append(feed_microphone(settings.mic, streams))
        tasks = [asyncio.create_task(each) for each in work]
        announcing = asyncio.create_task(_announce(connection, notifier, ready or asyncio.Event()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            notifier.send("STOPPING=1")
            streams.shut_down()
            await connection.sign_off()
            for task in done:
                task.result()
        finally:
            for each in (*tasks, announcing):
                each.cancel()
            await asyncio.gather(*tasks, announcing, return_exceptions=True)
