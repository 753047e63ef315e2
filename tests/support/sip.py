"""Real SIP calls on loopback: SIPp at both ends, with Kamailio and rtpengine between them."""

import asyncio
import contextlib
import itertools
import os
import signal
import sys
from pathlib import Path

from .processes import Process, free_port, installed
from .speech import wire

DEPLOYED = Path(__file__).parents[2] / "deploy/sip"

_HEADERS = """
Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
From: <sip:caller@[local_ip]>;tag=caller
To: <sip:agent@[remote_ip]>[peer_tag_param]
Call-ID: [call_id]
Contact: <sip:caller@[local_ip]:[local_port]>
Max-Forwards: 70"""
_SDP = """
Content-Type: application/sdp
Content-Length: [len]

v=0
o=- 1 {version} IN IP4 127.0.0.1
s=-
c=IN IP4 127.0.0.1
t=0 0
m=audio {port} RTP/AVP 0
a=rtpmap:0 PCMU/8000
a={direction}
"""
_OK = """SIP/2.0 200 OK
[last_Via:]
[last_From:]
[last_To:]{tag}
[last_Call-ID:]
[last_CSeq:]
Contact: <sip:agent@[local_ip]:[local_port]>"""
_EMPTY = "\nContent-Length: 0\n"


def _send(text):
    return f"<send><![CDATA[\n{text}\n]]></send>"


def _request(method, number, body=_EMPTY):
    return _send(
        f"{method} sip:agent@[remote_ip]:[remote_port] SIP/2.0{_HEADERS}\nCSeq: {number} {method}{body}"
    )


def _caller(parts, folder):
    steps = []
    for number, (direction, recording) in enumerate(parts, 1):
        (audio := folder / f"{number}.ulaw").write_bytes(wire(recording))
        steps += [
            _request(
                "INVITE",
                number,
                _SDP.format(version=number, port="[rtpstream_audio_port]", direction=direction),
            ),
            '<recv response="100" optional="true"/><recv response="200"/>',
            _request("ACK", number),
            f'<nop><action><exec command="touch {folder}/part-{number}"/></action></nop>',
            '<pause milliseconds="1500"/>',
            f'<nop><action><exec rtp_stream="{audio},1,0"/></action></nop>',
            f'<pause milliseconds="{len(recording.samples) // 8 + 500}"/>',
        ]
    return [*steps, _request("BYE", len(parts) + 1), '<recv response="200"/>']


def _agent(parts):
    steps = []
    for number, (direction, _) in enumerate(parts, 1):
        sdp = _SDP.format(
            version=number, port="[media_port]", direction=direction.replace("sendonly", "recvonly")
        )
        answer = _OK.format(tag=";tag=agent" * (number == 1)) + sdp
        steps += ['<recv request="INVITE"/>', _send(answer), '<recv request="ACK"/>']
    return [*steps, '<recv request="BYE"/>', _send(_OK.format(tag="") + _EMPTY)]


def _ports(count):
    """The first of a run of free ones, and even."""
    taken = [free_port() for _ in range(count + 1)]
    return taken[0] + taken[0] % 2


class Exchange:
    """It carries one call at a time."""

    def __init__(self, folder, rtp_port, url, token):
        self._folder, self._rtp_port, self._url, self._token = folder, rtp_port, url, token
        self._sip, self._agent, self._control = free_port(), free_port(), free_port()
        self._processes, self._numbers = [], itertools.count()

    def _start(self, *command):
        self._processes.append(Process(command, self._folder / f"sip-{next(self._numbers)}.log"))
        return self._processes[-1]

    def start(self):
        media = _ports(100)
        options = f"--config-file=none -f -E -t -1 -d 0 -i 127.0.0.1 -n 127.0.0.1:{self._control}"
        self._start("rtpengine", *options.split(), "-m", media, "-M", media + 99).wait_for_log(
            "Startup complete"
        )
        defined = [f'NEXT_HOP="sip:127.0.0.1:{self._agent}"', f'RTPENGINE="udp:127.0.0.1:{self._control}"']
        options = [
            "-DD",
            "-E",
            "-Y",
            self._folder,
            "-l",
            f"udp:127.0.0.1:{self._sip}",
            "-A",
            defined[0],
            "-A",
            defined[1],
        ]
        self._start(installed("kamailio"), "-f", DEPLOYED / "kamailio.cfg", *options).wait_for_log(
            "support for it enabled"
        )

    def close(self):
        for each in reversed(self._processes):
            each.stop(signal.SIGTERM)
            print(each.log[-1500:])

    def _sipp(self, folder, name, steps, port, *options):
        (scenario := folder / f"{name}.xml").write_text(
            f'<?xml version="1.0"?>\n<scenario name="{name}">\n' + "\n".join(steps) + "\n</scenario>"
        )
        local = f"-i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -bind_local -p {port} -mp {_ports(8)}"
        return self._start(
            "sipp", "-sf", scenario, "-m", 1, "-nostdin", *local.split(), "-cp", free_port(), *options
        )

    @contextlib.asynccontextmanager
    async def call(self, stream, *parts, claim=None):
        """Each part is an SDP direction and what the caller sends. Gives a way to wait for one."""
        (folder := self._folder / stream).mkdir()
        self._sipp(folder, "agent", _agent(parts), self._agent)
        caller = self._sipp(
            folder,
            "caller",
            _caller(parts, folder),
            free_port(),
            "-cid_str",
            stream,
            f"127.0.0.1:{self._sip}",
        )

        async def until(condition):
            async with asyncio.timeout(90):
                while not condition():  # noqa: ASYNC110 - it waits for another process
                    await asyncio.sleep(0.02)

        async def reached(part):
            await until((folder / f"part-{part}").exists)

        await reached(1)
        options = [
            "--rtpengine",
            f"127.0.0.1:{self._control}",
            "--rtp",
            f"127.0.0.1:{self._rtp_port}",
            "--http",
            self._url,
        ]
        fork = await asyncio.create_subprocess_exec(
            sys.executable,
            DEPLOYED / "fork_call.py",
            stream,
            "caller",
            "trunk",
            stream,
            *options,
            *(["--claim", claim] if claim else []),
            env=os.environ | {"SPEAKERD_HTTP_TOKEN": self._token},
        )
        assert await fork.wait() == 0
        yield reached
        await until(lambda: caller.process.poll() is not None)
        assert caller.process.returncode == 0
