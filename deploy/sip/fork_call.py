#!/usr/bin/env python3
"""Has rtpengine copy a caller's audio to speakerd, and announces it there under your own id.

Run it once the call is answered, with speakerd's HTTP token in SPEAKERD_HTTP_TOKEN.
"""

import argparse
import json
import os
import re
import socket
import urllib.request
import uuid
from typing import Any
from urllib.parse import quote


def ask_rtpengine(address: str, command: dict[str, Any]) -> dict[str, Any]:
    host, port = address.rsplit(":", 1)
    with socket.socket(type=socket.SOCK_DGRAM) as line:
        line.settimeout(3)
        line.connect((host, int(port)))
        line.send(f"{uuid.uuid4().hex} {json.dumps(command)}".encode())
        answer: dict[str, Any] = json.loads(line.recv(65536).partition(b" ")[2])
    if answer["result"] != "ok":
        raise SystemExit(f"rtpengine: {answer.get('error-reason')}")
    return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("call_id", help="the SIP Call-ID")
    parser.add_argument("from_tag", help="the caller's From tag")
    parser.add_argument("feed")
    parser.add_argument("stream", help="your own id for the call")
    parser.add_argument("--claim", metavar="SPEAKER")
    parser.add_argument("--rtpengine", default="127.0.0.1:2223", help="its control port")
    parser.add_argument("--rtp", default="127.0.0.1:5004", help="speakerd's RTP port")
    parser.add_argument("--http", default="http://127.0.0.1:8470", help="speakerd's API")
    given = parser.parse_args()

    call = {"call-id": given.call_id, "from-tag": given.from_tag}
    offer = ask_rtpengine(given.rtpengine, call | {"command": "subscribe request"})
    sdp = offer["sdp"]
    address, port = re.findall(r"c=IN IP4 (\S+)", sdp)[-1], re.findall(r"m=audio (\d+)", sdp)[0]
    announcement: dict[str, Any] = {"source": f"{address}:{port}"}
    if opus := re.search(r"(?i)a=rtpmap:(\d+) opus/", sdp):
        announcement |= {"codec": "opus", "payload_type": int(opus[1])}
    if given.claim:
        announcement["claim"] = {"speaker": given.claim}

    # The announcement goes first, so that no audio arrives without it.
    url = f"{given.http}/v1/streams/{quote(given.feed, '')}/{quote(given.stream, '')}/announce"
    headers = {"Authorization": f"Bearer {os.environ['SPEAKERD_HTTP_TOKEN']}"}
    urllib.request.urlopen(
        urllib.request.Request(url, json.dumps(announcement).encode(), headers), timeout=5
    ).close()

    host, rtp_port = given.rtp.rsplit(":", 1)
    for offered, answered in (
        (r"c=IN IP4 \S+", f"c=IN IP4 {host}"),
        (r"m=audio \d+", f"m=audio {rtp_port}"),
        (r"a=rtcp:.*\n", "a=rtcp-mux\r\n"),
        ("a=sendonly", "a=recvonly"),
    ):
        sdp = re.sub(offered, answered, sdp)
    ask_rtpengine(
        given.rtpengine, call | {"command": "subscribe answer", "to-tag": offer["to-tag"], "sdp": sdp}
    )


if __name__ == "__main__":
    main()
