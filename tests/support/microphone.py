"""Virtual microphones that real PortAudio opens: ALSA devices that read a FIFO."""

import contextlib
import ctypes.util
import os
import threading
import time

import pytest

from .speech import wire


class SoundCards:
    def __init__(self, folder):
        if not ctypes.util.find_library("portaudio"):
            pytest.skip("needs PortAudio")
        self._folder, self._config, self._devices = folder, folder / "alsa.conf", {}
        self.env = {"ALSA_CONFIG_PATH": str(self._config)}
        self._config.touch()

    def _write_config(self):
        self._config.write_text("".join(self._devices.values()))

    @contextlib.contextmanager
    def plugged_in(self, recording, name="default", speed=4, channels=1):
        """Plays the recording round and round."""
        os.mkfifo(path := self._folder / f"{name}.fifo")
        fifo, stop, audio = os.open(path, os.O_RDWR | os.O_NONBLOCK), threading.Event(), wire(recording)
        self._devices[name] = (
            f'pcm.!{name} {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{path}" }}\n'
        )
        self._write_config()

        def play():
            position, size = 0, 3200 * channels  # what one read takes
            while not stop.is_set():
                with contextlib.suppress(BlockingIOError):
                    os.write(fifo, audio[position : position + size])
                    position = (position + size) % (len(audio) // size * size)
                time.sleep(0.1 / speed)

        player = threading.Thread(target=play)
        player.start()
        try:
            yield
        finally:
            stop.set()
            player.join()
            del self._devices[name]
            self._write_config()
            path.unlink()  # the descriptor stays open, so a reader freezes as on a lost device
