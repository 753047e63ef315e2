"""A child process that copies a microphone to its standard output, after a line with the rate.

PortAudio raises nothing when a device is lost, hangs on a frozen one and never sees a new one.
A process that can be killed and started again meets all three.
"""

import sys

from ..dsp.types import WIDE_RATE, frame_samples


def capture(name: str) -> None:
    import sounddevice  # raises OSError without PortAudio

    device = None if name == "default" else int(name) if name.isdecimal() else name
    try:
        sounddevice.check_input_settings(device, 1, "int16", samplerate=WIDE_RATE)
        rate = WIDE_RATE
    except sounddevice.PortAudioError:
        rate = int(sounddevice.query_devices(device, "input")["default_samplerate"])
    output = sys.stdout.buffer
    with sounddevice.RawInputStream(rate, frame_samples(rate), device, 1, "int16", latency="high") as stream:
        output.write(b"%d\n" % rate)
        while True:
            output.write(stream.read(frame_samples(rate))[0])
            output.flush()


if __name__ == "__main__":
    try:
        capture(sys.argv[1])
    except Exception as error:
        print("; ".join(str(error).splitlines()), flush=True)  # the parent reads this in place of the rate
