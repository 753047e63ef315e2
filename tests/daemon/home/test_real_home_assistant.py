"""From nothing to "play my music", in a real Home Assistant."""

import json
import os
from dataclasses import dataclass

import pytest

from speakerd import Bank
from support.home_assistant import HomeAssistant, ScriptedSpeechToText
from support.processes import free_port
from support.speech import excerpt

FAMILY = ["ann", "bob", "cat", "dan"]
KITCHEN = "speakerd_kitchen"


@dataclass
class Kitchen:
    home: HomeAssistant
    script: ScriptedSpeechToText
    pipeline: str
    satellite: str

    async def say(self, text, recording):
        """Gives whose actions ran."""
        self.script.text, self.home.fired = text, []
        self.events = await self.home.request(self.pipeline, self.satellite, recording)
        return [each["whose"] for each in self.home.fired if "whose" in each]

    async def enrol(self, name, commands):
        await self.say(f"Learn my voice as {name}.", commands[0])
        await self.home.becomes(f"sensor.{KITCHEN}_enrolment", lambda state: state.startswith("listening"))
        for each in commands[1:]:
            await self.say("what time is it", each)
            if (await self.home.state(f"sensor.{KITCHEN}_enrolment")).endswith("100%"):
                break
        return await self.home.becomes(
            f"sensor.{KITCHEN}_enrolment", lambda state: not state.startswith("listening")
        )


def actions(key):
    inputs = {f"person_{at}": f"person.{name}" for at, name in enumerate(FAMILY, 1)}
    return inputs | {
        f"action_{at}": [{"event": "served", "event_data": {key: name}}] for at, name in enumerate(FAMILY, 1)
    }


async def set_up_kitchen(home, script, broker, port):
    other = {"set_client_cert": False, "set_ca_cert": "off"}
    await home.add_integration("mqtt", broker="127.0.0.1", port=broker.port, other_settings=other)
    assert await home.add_integration("wyoming", host="127.0.0.1", port=port) == "speakerd kitchen"
    await home.becomes(f"sensor.{KITCHEN}_last_speaker", lambda state: state == "unknown")
    # The room's own device stands in for its satellite's.
    satellite = next(
        each["id"]
        for each in await home.ask("config/device_registry/list")
        if each["name"] == "speakerd kitchen" and each["model"]
    )
    enrolling = {"name_box": f"text.{KITCHEN}_name_to_enrol", "enrol_button": f"button.{KITCHEN}_enrol"}
    await home.automate(
        [
            (
                "sentence_per_person",
                {
                    "satellite": satellite,
                    "last_speaker": f"sensor.{KITCHEN}_last_speaker",
                    **actions("whose"),
                },
            ),
            ("action_per_person", {"speech": f"event.{KITCHEN}_speech", **actions("heard")}),
            ("enrol_by_voice", {"satellite": satellite, **enrolling}),
        ]
    )
    return Kitchen(home, script, await home.add_assistant(f"stt.{KITCHEN}"), satellite)


@pytest.fixture
def python():
    if not (found := os.environ.get("HOME_ASSISTANT_PYTHON")):
        pytest.skip("needs Home Assistant: see scripts/install_home_assistant.sh")
    return found


@pytest.mark.slow
async def test_a_family_enrols_by_voice_and_each_gets_their_own_music(
    python, daemon, broker, people, neural_model, tmp_path
):
    bank, port = tmp_path / "bank", free_port()
    (skipped := tmp_path / "home/custom_sentences/en").mkdir(parents=True)
    (skipped / "speakers.yaml").write_text(
        'language: en\nskip_words: ["[speaker: Bob]", "[speaker: unknown]"]'
    )

    def start(rooms, admin_commands=True, **options):
        proxies = {
            room: {"listen": port if room == "kitchen" else free_port(), "upstream": script.port, **options}
            for room in rooms
        }
        return daemon(
            bank,
            neural_model=neural_model,
            home_assistant=True,
            admin_commands=admin_commands,
            wyoming=json.dumps(proxies),
        )

    def command(name, take=0):
        return excerpt(people.says(name, take), 1, 4)

    async with ScriptedSpeechToText() as script, HomeAssistant(python, tmp_path / "home") as home:
        first = start(["kitchen", "attic"])
        kitchen = await set_up_kitchen(home, script, broker, port)
        await home.rest("POST", "services/button/press", {"entity_id": f"button.{KITCHEN}_enrol"})
        await home.becomes(f"sensor.{KITCHEN}_enrolment", lambda state: state == "failed: give a name first")
        for name in FAMILY:
            commands = [
                excerpt(voice, at, at + 3)
                for voice in (people.enrols(name), people.reads_on(name))
                for at in range(0, 27, 3)
            ]
            assert (await kitchen.enrol(name, commands)).startswith(f"enrolled: {name.title()}")
            Bank(bank).update(name.title(), person=f"person.{name}")
        first.wait_for_log("changed: 4 speakers", 2)

        for name in FAMILY:
            assert await kitchen.say("play my music", command(name)) == [name]
        assert {"heard": "dan"} in home.fired
        assert await kitchen.say("play my music", excerpt(people.says("bob"), 1, 1.5)) == []
        assert await kitchen.say("play my music", command("ann")) == ["ann"]
        assert await kitchen.say("play my music", command("stranger")) == []
        assert await kitchen.say("play my music", command("ann")) == ["ann"]
        home.fired.clear()
        await home.request(kitchen.pipeline, None, "play my music")
        assert home.fired == []
        await home.becomes(f"sensor.{KITCHEN}_last_speaker", lambda state: state == "unknown")

        assert await home.state("sensor.speakerd_attic_last_speaker") == "unknown"
        first.stop()
        start(["kitchen"], admin_commands=False, tag_speaker=True, only_enrolled=True)
        for gone in ("sensor.speakerd_attic_last_speaker", f"button.{KITCHEN}_enrol"):
            await home.becomes(gone, lambda state: state is None)
        await home.becomes(f"sensor.{KITCHEN}_last_speaker", lambda state: state == "unknown")
        assert await kitchen.say("play my music", command("cat")) == ["cat"]
        for voice, tag in ((command("bob"), "Bob"), (excerpt(people.says("bob"), 1, 1.5), "unknown")):
            await kitchen.say("What time is it?", voice)
            assert kitchen.events["stt-end"]["stt_output"]["text"] == f"What time is it? [speaker: {tag}]"
            assert kitchen.events["intent-end"]["intent_output"]["response"]["response_type"] == "action_done"
        await kitchen.say("What time is it?", command("stranger"))
        assert kitchen.events["error"]["code"] == "stt-no-text-recognized"
