"""The add-on's start against a stand-in for the Supervisor, and what its image is built from."""

import asyncio
import json
import re
import tomllib
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from support.assistant import dictate
from support.processes import free_port
from support.speech import excerpt, synthetic

ROOT = Path(__file__).parents[3]
ADDON = yaml.safe_load((ROOT / "config.yaml").read_text())


async def test_it_takes_its_broker_announces_its_port_and_lets_only_ingress_in(
    start, broker, speech_to_text, tmp_path
):
    announced, room, page = asyncio.Queue(), free_port(), free_port()

    async def supervise(request):
        if request.headers["Authorization"] != "Bearer supervisor-token":
            raise web.HTTPUnauthorized
        if request.path == "/discovery":
            announced.put_nowait(await request.json())
        mqtt = {
            "host": "127.0.0.1",
            "port": broker.port,
            "ssl": False,
            "username": "addons",
            "password": "p@ss/:#",
        }
        return web.json_response(
            {"result": "ok", "data": {"/discovery": {"uuid": "1"}, "/services/mqtt": mqtt}[request.path]}
        )

    await (supervisor := web.ServerRunner(web.Server(supervise))).setup()
    await web.TCPSite(supervisor, "127.0.0.1", port := free_port()).start()
    chosen = {
        "speech_to_text": f"127.0.0.1:{speech_to_text[0]}",
        "rooms": [{"name": "Zoë's", "port": room}],
        "neural_model": True,
    }
    (tmp_path / "options.json").write_text(json.dumps(ADDON["options"] | chosen))
    addon = start(
        *(
            "addon",
            "--data",
            tmp_path,
            "--supervisor",
            f"http://127.0.0.1:{port}",
            "--ingress-from",
            "127.0.0.2",
            "--page-port",
            page,
        ),
        env={
            "SUPERVISOR_TOKEN": "supervisor-token",
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
            "HF_HUB_OFFLINE": "1",
        },
    )
    discovery = await asyncio.wait_for(announced.get(), 60)
    assert (discovery["service"] in ADDON["discovery"], discovery["config"]["uri"].endswith(f":{room}")) == (
        True,
        True,
    )
    assert (await dictate(room, excerpt(synthetic("rms"), 0, 2)))[1] == "turn on the light"
    assert ("without the neural model" in addon.log, "p@ss" in addon.log) == (True, False)

    async def backup(source, **headers):
        connector = aiohttp.TCPConnector(local_addr=(source, 0))
        async with (
            aiohttp.ClientSession(connector=connector) as session,
            session.get(f"http://127.0.0.1:{page}/v1/backup", headers=headers) as answer,
        ):
            return answer.status, answer.headers["X-Frame-Options"]

    assert await backup("127.0.0.2") == (200, "SAMEORIGIN")
    assert await backup("127.0.0.3", **{"X-Forwarded-For": "127.0.0.2"}) == (401, "DENY")
    assert (await backup("127.0.0.2", **{"Sec-Fetch-Site": "cross-site"}))[0] == 403
    await supervisor.cleanup()


def test_its_options_version_and_help_agree():
    explained = yaml.safe_load((ROOT / "translations/en.yaml").read_text())["configuration"]
    assert ADDON["options"].keys() == ADDON["schema"].keys() == explained.keys()
    assert ADDON["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_all_that_the_image_installs_has_a_wheel_for_arm64():
    locked = {each["name"]: each for each in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    wanted, needed = [{"name": "speakerd", "extra": ["postgres"]}], set()
    while wanted:
        package = locked[(dependency := wanted.pop())["name"]]
        more = [
            each for extra in dependency.get("extra", ()) for each in package["optional-dependencies"][extra]
        ]
        wanted += [each for each in [*package.get("dependencies", ()), *more] if each["name"] not in needed]
        needed.add(package["name"])
    fits = re.compile(r"-(py3|py2.py3|cp315-cp315|cp3\d+-abi3).*(none-any|manylinux.*aarch64)")
    lacking = {
        name
        for name in needed
        if not any(fits.search(each["url"]) for each in locked[name].get("wheels", ()))
    }
    assert lacking == {"speakerd"}
