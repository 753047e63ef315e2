"""The web page in a real browser, against a real daemon."""

import asyncio
import contextlib
import os
import shutil

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect

from support.processes import free_port
from support.speech import VOICES, by_phone, call, excerpt, joined, save
from support.web import ADMIN, ask, serve_http

QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
expect.set_options(timeout=30_000)


@contextlib.asynccontextmanager
async def browsing(microphone=None, **context):
    """Without a microphone's recording, the browser refuses its use."""
    fake = (
        ["--use-fake-ui-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}"]
        if microphone
        else ["--deny-permission-prompts"]
    )
    async with async_playwright() as playwright:
        arguments = [*QUIET.split(), "--use-fake-device-for-media-stream", *fake]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page, faults = await browser.new_page(**context), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
        assert faults == []


@pytest.fixture(autouse=True)
def _browser(needs):
    needs("chromium")


def press(where, name):
    return where.get_by_role("button", name=name, exact=True).click()


async def screenshot(page, name):
    """For a person to look at, if SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


@pytest.mark.slow
async def test_enrol_by_microphone_be_recognised_and_be_forgotten(daemon, people, tmp_path):
    url, _ = serve_http(daemon, tmp_path / "bank")
    name, microphone = "<b>Zoë</b>", save(people.enrols("bob"), tmp_path / "voice.wav")
    async with browsing(microphone, viewport={"width": 375, "height": 700}, color_scheme="dark") as page:
        await page.goto(url)
        for token, outcome in (("wrong", "does not know that token"), (ADMIN, "Nobody is enrolled")):
            await expect(page.get_by_label("Token")).to_be_focused()
            await page.keyboard.type(f"{token}\n")
            await expect(page.get_by_text(outcome)).to_be_visible()
        await page.get_by_role("link", name="Add someone").click()
        await press(page, "Add someone")
        await page.keyboard.type(name)
        await press(page, "Use the microphone")
        await page.wait_for_function("() => document.querySelector('progress').value > 9")
        await screenshot(page, "phone-recording")
        await press(page, "Done")
        await expect(page.get_by_text(f"{name} is enrolled.")).to_be_visible()
        await press(page.get_by_role("dialog"), "Try a voice")
        await press(page, "Use the microphone")
        await expect(page.locator(".who")).to_have_text(name)
        await page.keyboard.press("Escape")

        await screenshot(page, "phone-people")
        assert await page.evaluate(
            "[document.querySelector('main b'), document.documentElement.scrollWidth]"
        ) == [None, 375]
        await press(page, "Forget")
        await press(page, "Forget them")
        await expect(page.get_by_text("Nobody is enrolled")).to_be_visible()


@contextlib.asynccontextmanager
async def under_a_prefix(url):
    """A reverse proxy that serves the daemon under /voices/."""

    async def relay(request):
        target, headers = (
            url + request.raw_path.removeprefix("/voices"),
            {"Authorization": request.headers.get("Authorization", "")},
        )
        try:
            async with aiohttp.request(
                request.method, target, headers=headers, data=await request.read()
            ) as answer:
                await (response := web.StreamResponse(status=answer.status, headers=answer.headers)).prepare(
                    request
                )
                async for piece in answer.content.iter_any():
                    await response.write(piece)
                return response
        except aiohttp.ClientError:
            return web.Response(status=502)

    (application := web.Application()).router.add_route("*", "/voices/{path:.*}", relay)
    await (runner := web.AppRunner(application, shutdown_timeout=0.1, handler_cancellation=True)).setup()
    await web.TCPSite(runner, "127.0.0.1", port := free_port()).start()
    yield f"http://127.0.0.1:{port}/voices/"
    await runner.cleanup()


async def test_files_rooms_corrections_and_faults_under_a_path_prefix(
    daemon, real_bank, client, people, tmp_path
):
    url, process = serve_http(
        daemon, shutil.copy(real_bank, tmp_path), recent_audio_s=120, home_feeds="house"
    )
    async with under_a_prefix(url) as prefixed, browsing(viewport={"width": 1200, "height": 750}) as page:
        await page.goto(f"{prefixed}#token={ADMIN}")
        await call(client, "caller", by_phone(people.says("bob")), "bob", speed=100)
        hall = client.stream("house", "hall")
        await hall.play(joined(excerpt(people.says("stranger"), 0, 6), 1.5), 100)
        await expect(page.get_by_text("Claims to be bob: accepted")).to_be_visible()
        await expect(page.get_by_text("does not sound like anyone")).to_be_visible()
        await press(page, "That was…")
        await page.get_by_label("Name", exact=True).fill("a/b")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("a/b is enrolled.")).to_be_visible()
        await press(page, "Close")

        await page.get_by_role("link", name="People").click()
        person = page.get_by_role("region", name="a/b")
        await press(person, "Add speech")
        await press(page, "Use the microphone")
        await expect(page.get_by_text("The microphone was refused")).to_be_visible()
        await page.locator("input[type=file]").set_input_files(VOICES / "slt-call.opus")
        await expect(page.get_by_text("does not sound like the stored speech")).to_be_visible()
        await screenshot(page, "refused")
        await press(page, "Listen in hall")
        await expect(page.get_by_text("Go to hall")).to_be_visible()
        await hall.play(people.enrols("stranger"), 100)
        await hall.play(people.reads_on("stranger"), 100)
        await expect(page.get_by_text("a/b is enrolled.")).to_be_visible()
        await press(page, "Close")

        await press(person, "Clips")
        await expect(clips := page.get_by_role("listitem")).to_have_count(2)
        await press(clips.first, "Delete")
        await press(page, "Delete it")
        await expect(clips).to_have_count(1)
        await press(page, "Close")
        await press(person, "Edit")
        await page.get_by_label("Name", exact=True).fill("Eve")
        await press(page, "Save")
        await expect(page.get_by_role("heading", name="Eve")).to_be_visible()
        await screenshot(page, "people")
        async with page.expect_download() as backup:
            await press(page, "Download a backup")
        assert (await (await backup.value).path()).read_bytes().startswith(b"SQLite")

        await page.get_by_role("link", name="History").click()
        await expect(page.get_by_text("Renamed: Eve")).to_be_visible()
        await screenshot(page, "history")
        await page.get_by_role("link", name="Health").click()
        await expect(page.get_by_text("5 speakers in")).to_be_visible()
        await page.get_by_role("link", name="Live").click()
        await asyncio.to_thread(process.stop)
        await expect(page.get_by_role("alert")).to_contain_text("Check that speakerd is running")


@pytest.mark.slow
async def test_the_demo_keeps_its_calls_running_on_the_page(start):
    demo = start("demo", "--web", env={"BROWSER": "true"})
    await asyncio.to_thread(demo.wait_for_log, "Ctrl-C")
    async with browsing(viewport={"width": 760, "height": 690}) as page:
        await page.goto(next(word for word in demo.log.split() if "#token=" in word))
        await expect(page.get_by_text("Claims to be slt: accepted")).to_be_visible()
        await expect(page.get_by_text("Claims to be slt: rejected")).to_be_visible()
        await expect(page.get_by_text("ended")).to_have_count(4)
        await screenshot(page, "live")
        await expect(page.get_by_text("4 open")).to_be_visible()


@pytest.mark.slow
async def test_one_call_can_be_found_among_a_thousand(daemon, bank, client):
    url, _ = serve_http(daemon, bank, stream_idle_s=600)
    for at in range(1000):
        while (await ask(url, "POST", f"streams/trunk/call-{at}/claim", body={"speaker": "slt"}))[0] != 200:
            await asyncio.sleep(0.1)  # a busy core turned it away, and bars it until its end
            await client.stream("trunk", f"call-{at}").end()
            await asyncio.sleep(1.1)
    async with browsing() as page:
        await page.goto(url)
        await page.get_by_label("Token").fill(ADMIN)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("1000 open")).to_be_visible()
        await expect(page.locator("section.card")).to_have_count(48)
        await page.get_by_label("Find a call or a name").fill("call-123")
        await expect(page.locator("section.card h3")).to_have_text(["trunk / call-123"])
