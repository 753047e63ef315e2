"""The daemon's streams and tick without its sockets, so that a test sets the pace and the clock."""

from speakerd.config.messages import Claim, to_json
from speakerd.config.settings import Settings
from speakerd.daemon.feeds.native import NativeFeed
from speakerd.daemon.feeds.rtp import RtpFeed
from speakerd.daemon.service import load_engine
from speakerd.daemon.streams import Streams
from speakerd.daemon.tick import Ticker

from .speech import Heard, wire


class Switchboard:
    def __init__(self, bank, **settings):
        settings, self.heard = Settings(bank=bank, **settings), Heard()
        self.streams = Streams(load_engine(settings), settings, self.heard.append)
        self.rtp = RtpFeed(self.streams, "datagrams")
        self.ticker, self._feed = Ticker(self.streams), NativeFeed(self.streams, self.rtp)

    def route(self, leaf, stream="call"):
        return self._feed.route(f"speakerd/in/test/{stream}/{leaf}")

    def send(self, leaf, *payloads, stream="call"):
        """Gives the latest verification, once all of it has been worked through."""
        handle = self.route(leaf, stream).handle
        for payload in payloads or [b""]:
            handle(payload)
        return self.settle()

    def settle(self):
        self.ticker.tick(0)
        while self.ticker.is_behind:
            self.ticker.tick(0)
        return self.heard.verifications[-1] if self.heard.verifications else None

    def claim(self, speaker, **options):
        return self.send("claim", to_json(Claim(speaker)), **options)

    def datagrams(self, packets, port=4000):
        for packet in packets:
            self.rtp.datagram_received(packet, ("127.0.0.1", port))
        return self.settle()

    def play(self, recording, **options):
        return self.send(f"audio/{recording.format}", wire(recording), **options)

    def wait(self, seconds):
        for _ in range(seconds * 4):
            self.ticker.tick(0.25)
        return self.settle()
