"""A child process that copies a microphone to its standard output, after a line with rate and channels.

PortAudio raises nothing when a device is lost, hangs on a frozen one and never sees a new one.
A process that can be killed and started again meets all three. It is spared numpy's memory.
"""

import sys
import time

lazy import sounddevice

_WANTED_RATE = 16000
_LONGEST_STALL_S = 1
_READS_PER_SECOND = 10  # audio is analysed in blocks of 100 ms


def capture(name: str, least_channels: int) -> None:
    device = None if name == "default" else int(name) if name.isdecimal() else name
    native = sounddevice.query_devices(device, "input")
    choices = [
        (rate, channels)
        for rate in (_WANTED_RATE, int(native["default_samplerate"]))
        for channels in (least_channels, native["max_input_channels"])
    ]
    for rate, channels in choices:
        try:
            sounddevice.check_input_settings(device, channels, "int16", samplerate=rate)
            break
        except sounddevice.PortAudioError:
            continue
    output, frames = sys.stdout.buffer, rate // _READS_PER_SECOND
    with sounddevice.RawInputStream(rate, frames, device, channels, "int16", latency="high") as stream:
        output.write(b"%d %d\n" % (rate, channels))
        read_at = time.monotonic()
        while True:
            data, has_overflowed = stream.read(frames)
            if has_overflowed and time.monotonic() - read_at > _LONGEST_STALL_S:
                return  # which tells the daemon that audio is missing
            read_at = time.monotonic()
            output.write(data)
            output.flush()


if __name__ == "__main__":
    try:
        capture(sys.argv[1], int(sys.argv[2]))
    except Exception as error:
        print("; ".join(str(error).splitlines()), flush=True)  # the parent reads this in place of the rate
