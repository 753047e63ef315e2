"""/metrics for Prometheus, and /health. A thread serves them, so they answer when the tick is stuck."""

import contextlib
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...config.messages import Identification, Message, Verification, WatchlistMatch
from ...config.settings import Endpoint
from ...dsp.types import BLOCK_FRAMES, FRAMES_PER_SECOND
from ..feeds.listening import GREETING_S, binding
from ..live_bank import LiveBank
from ..mqtt.connection import Connection
from ..streams import Streams
from ..tick import Ticker

_STUCK_S = 5


def _by_label(name: str, meaning: str, labels: list[str], counts: Mapping[tuple[str, ...], int]) -> Metric:
    family = CounterMetricFamily(f"speakerd_{name}", meaning, labels=labels)
    for values, count in counts.items():
        family.add_metric(values, count)
    return family


class Metrics(Collector):
    """No label holds a speaker, a feed or a stream."""

    def __init__(self, streams: Streams, ticker: Ticker, bank: LiveBank, connection: Connection) -> None:
        self._streams, self._ticker, self._bank, self._connection = streams, ticker, bank, connection
        self._decisions: Counter[tuple[str, ...]] = Counter()

    def on_message(self, message: Message) -> None:
        if isinstance(message, Identification | Verification) and message.final:
            self._decisions[message.kind, message.decision] += 1
        elif isinstance(message, WatchlistMatch):
            self._decisions[message.kind, "match"] += 1

    @property
    def _lag_s(self) -> float:
        return max(self._streams.load.lag_s, self._since_tick_s) if self._streams.unfinished else 0

    @property
    def _since_tick_s(self) -> float:
        return time.monotonic() - self._ticker.ticked_at if self._streams.unfinished else 0

    def problem(self) -> str | None:
        if not self._connection.online.is_set():
            return "no broker"
        return "the tick is stuck" if self._since_tick_s > _STUCK_S else None

    def collect(self) -> Iterator[Metric]:
        streams, engine = self._streams, self._streams.engine
        for name, meaning, value in (
            ("streams", "Open streams", len(streams.live)),
            ("lag_seconds", "The longest that audio waits for the tick", self._lag_s),
            ("load_ratio", "The share of the core in use", streams.load.share if streams.unfinished else 0),
            ("speakers", "Speakers in memory", len(engine.scorer.gallery.speakers)),
            ("broker_up", "Whether the broker is connected", self._connection.online.is_set()),
            ("bank_up", "Whether the bank can be read", not self._bank.problem),
        ):
            yield GaugeMetricFamily(f"speakerd_{name}", meaning, value)
        for name, meaning, value in (
            ("audio_seconds", "Audio analysed", engine.blocks_heard * BLOCK_FRAMES / FRAMES_PER_SECOND),
            ("lost_audio_seconds", "RTP audio that never came, in ended streams", streams.lost_s),
            ("dropped_messages", "Messages that the broker never took", self._connection.outgoing.dropped),
        ):
            yield CounterMetricFamily(f"speakerd_{name}", meaning, value)
        yield _by_label("decisions", "Final decisions", ["kind", "decision"], dict(self._decisions))
        refusals: dict[tuple[str, ...], int] = {
            (reason,): count for reason, count in dict(streams.refusals).items()
        }
        yield _by_label("refusals", "Streams and messages refused", ["reason"], refusals)

    @contextlib.contextmanager
    def served(self, endpoint: Endpoint) -> Iterator[None]:
        metrics, collectors = self, CollectorRegistry()
        collectors.register(self)
        ProcessCollector(registry=collectors)

        class Handler(MetricsHandler):
            registry, timeout = collectors, GREETING_S

            def do_GET(self) -> None:  # noqa: N802
                if self.path != "/health":
                    return super().do_GET()
                problem = metrics.problem()
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK)
                self.end_headers()
                self.wfile.write(f"{problem or 'ok'}\n".encode())
                return None

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET

            def handle_error(self, *_: object) -> None:
                """A client that hangs up is no fault of ours."""

        with binding("metrics", endpoint):
            server = Server(endpoint, Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with server:
            yield
            server.shutdown()
