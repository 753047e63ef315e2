import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits
from wyoming.asr import Transcript
from wyoming.audio import AudioStop
from wyoming.info import Describe, Info
from wyoming.server import AsyncEventHandler, AsyncTcpServer

from speakerd.client import Client
from speakerd.library.bank import Bank
from support.processes import SPEAKERD, BrokerProcess, Process, free_port, installed
from support.speech import VOICES, People, scorer_for
from support.wire import mqtt

CORPUS, NEURAL_MODEL = os.environ.get("SPEAKERD_CORPUS"), os.environ.get("SPEAKERD_NEURAL_MODEL")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """The developer's own settings and bank stay out of the tests."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        for name in [name for name in os.environ if name.startswith("SPEAKERD_")]:
            patch.delenv(name)
        patch.delenv(
            "PYTHONDONTWRITEBYTECODE", raising=False
        )  # or every command compiles all that it imports
        for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS or not Path(CORPUS, "dev").is_dir():
        pytest.skip("needs real speech: set SPEAKERD_CORPUS (docs/model.md)")
    return Path(CORPUS).resolve()


@pytest.fixture(scope="session")
def neural_model():
    if not NEURAL_MODEL or not Path(NEURAL_MODEL).is_file():
        pytest.skip("needs CAM++: set SPEAKERD_NEURAL_MODEL (docs/neural.md)")
    return Path(NEURAL_MODEL).resolve()


@pytest.fixture(scope="session")
def people(corpus):
    return People(corpus)


def _bank_of(speakers, folder):
    with Bank(folder / "bank.sqlite") as bank:
        assert [each.speaker for each in bank.enroll_all(dict(speakers))] == [name for name, _ in speakers]
    return bank.settings.bank


@pytest.fixture(scope="session")
def real_bank(people, tmp_path_factory):
    """Shared: do not change who is in it."""
    speakers = [(name, [people.enrolment(name)]) for name in ("ann", "bob", "cat", "dan")]
    return _bank_of(speakers, tmp_path_factory.mktemp("real"))


@pytest.fixture(scope="session")
def _synthetic_bank(tmp_path_factory):
    speakers = [(voice, [VOICES / f"{voice}-enrol.opus"]) for voice in ("awb", "rms", "slt")]
    return _bank_of(speakers, tmp_path_factory.mktemp("synthetic"))


@pytest.fixture
def bank(_synthetic_bank, tmp_path):
    """This test's own bank of the synthetic voices awb, rms and slt."""
    return Path(shutil.copy(_synthetic_bank, tmp_path))


@pytest.fixture(scope="session")
def scorer(real_bank):
    return scorer_for(real_bank)


@pytest.fixture(scope="session")
def needs():
    def check(program):
        if not installed(program):
            pytest.skip(f"needs {program}")

    return check


@pytest.fixture
def broker(tmp_path):
    process = BrokerProcess(tmp_path).start()
    yield process
    process.kill()


@pytest.fixture
def start(tmp_path):
    """Starts `speakerd ARGUMENTS` in the background."""
    started = []

    def run(*arguments, env=None):
        started.append(Process([SPEAKERD, *arguments], tmp_path / f"speakerd-{len(started)}.log", env))
        return started[-1]

    yield run
    for each in started:
        each.stop(signal.SIGKILL)
        assert "Traceback" not in each.log


@pytest.fixture
def daemon(start, broker):
    """Starts a daemon on the test's broker, with settings as keywords, and waits until it is online."""

    def run(bank, env=None, **settings):
        variables = {f"SPEAKERD_{name.upper()}": str(value) for name, value in settings.items()}
        process = start("run", "--bank", bank, "--broker", broker.url, env=variables | (env or {}))
        process.wait_for_log("connected to")
        return process

    return run


@pytest.fixture
async def client(broker):
    async with Client(broker.url) as connected:
        await connected.subscribe()
        yield connected


@pytest.fixture
def postgres():
    """Gives its URL, the function that starts and stops it, and its data folder."""
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        pytest.skip("needs PostgreSQL")
    owner, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def control(action, check=True):
            options = (
                f"-h 127.0.0.1 -p {port} -k {folder} -F"
                if action == "start"
                else "-A trust -U speakerd -N -E UTF8"
            )
            arguments = ["-m", "immediate"] if action == "stop" else ["-o", options, "-l", f"{folder}/log"]
            program = [found[-1] / "pg_ctl", action, "-w", "-D", f"{folder}/data", *arguments]
            subprocess.run(program, user=owner, cwd=folder, check=check, stdout=subprocess.DEVNULL)

        control("init")
        control("start")
        yield f"postgresql://speakerd:hunter2@127.0.0.1:{port}/postgres", control, Path(folder, "data")
        control("stop", check=False)


@pytest.fixture
async def speech_to_text():
    """A real Wyoming server. Gives its port, and the events that reached it."""
    received, port = [], free_port()

    class Handler(AsyncEventHandler):
        async def handle_event(self, event):
            received.append(event)
            if Describe.is_type(event.type):
                await self.write_event(Info().event())
            elif AudioStop.is_type(event.type):
                await self.write_event(Transcript("turn on the light").event())
            return True

    server = AsyncTcpServer("127.0.0.1", port)
    await server.start(Handler)
    yield port, received
    await server.stop()


@pytest.fixture
async def admin(broker):
    """An MQTT client that hears the answers to commands."""
    async with mqtt(broker) as connected:
        await connected.subscribe("speakerd/reply/#", 1)
        yield connected
