"""Home Assistant's MQTT discovery: how a room is described to it as a device."""

import hashlib
import json
import re
from importlib.metadata import version
from typing import Any

from ...config.messages import MAX_SPEAKER_ID
from ...config.settings import Settings
from ...models.decisions.outbox import Address

_ORIGIN = "speakerd"


def device_id(address: Address, settings: Settings) -> str:
    """Readable where the name allows; the digest tells apart names that read alike."""
    digest = hashlib.sha256("/".join([settings.prefix, *address]).encode()).hexdigest()[:6]
    return f"speakerd_{re.sub(r'[^a-zA-Z0-9]+', '_', address[1])[:40]}_{digest}"


def config_topic(device: str, settings: Settings) -> str:
    return f"{settings.home_assistant_prefix}/device/{device}/config"


def control_topic(feed: str, room: str, control: str, settings: Settings) -> str:
    """Among the commands, so that an access list guards it with them."""
    return settings.topics.admin(settings.instance, f"room/{feed}/{room}/{control}")


def _enrolment_components(address: Address, settings: Settings) -> dict[str, dict[str, Any]]:
    def control(name: str) -> dict[str, str]:
        return {"command_topic": control_topic(*address, name, settings)}

    state = {"state_topic": settings.topics.room(*address, "enrolment")}
    name = {"value_template": "{{ value_json.name }}", "max": MAX_SPEAKER_ID}
    return {
        "name": {"platform": "text", "name": "Name to enrol", **name, **state, **control("name")},
        "enrol": {"platform": "button", "name": "Enrol", **control("enrol")},
        "cancel": {"platform": "button", "name": "Cancel enrolment", **control("cancel")},
        "enrolment": {
            "platform": "sensor",
            "name": "Enrolment",
            "value_template": "{{ value_json.status }}",
            **state,
        },
    }


def discovery(address: Address, settings: Settings, *, withdraws_enrolment: bool = False) -> dict[str, Any]:
    identifier, topics, room = device_id(address, settings), settings.topics, address[1]
    availability = [topics.status(settings.instance), topics.room(*address, "available")]
    sensor = {"platform": "sensor", "state_topic": topics.room(*address, "speaker"), "force_update": True}
    components: dict[str, dict[str, Any]] = {
        "speech": {
            "platform": "event",
            "name": "Speech",
            "event_types": ["identified", "unknown", "not_enough_speech"],
        },
        "last_speaker": sensor
        | {
            "name": "Last speaker",
            "value_template": "{{ value_json.speaker }}",
            "json_attributes_topic": sensor["state_topic"],
        },
        "confidence": sensor
        | {"name": "Confidence", "value_template": "{{ value_json.confidence }}", "unit_of_measurement": "%"},
    }
    if settings.admin_commands:
        components |= _enrolment_components(address, settings)
    components = {name: each | {"unique_id": f"{identifier}_{name}"} for name, each in components.items()}
    if withdraws_enrolment:  # a component that has nothing but its platform is removed
        components |= {
            name: {"platform": each["platform"]}
            for name, each in _enrolment_components(address, settings).items()
        }
    return {
        "device": {"identifiers": [identifier], "name": f"speakerd {room}", "model": f"{address[0]} audio"},
        "origin": {"name": _ORIGIN, "sw_version": version("speakerd")},
        "availability": [{"topic": topic} for topic in availability[: 2 if address[0] == "local" else 1]],
        "availability_mode": "all",
        "state_topic": topics.room(*address, "speech"),
        "components": components,
    }


def announced_room(payload: bytes, settings: Settings) -> tuple[Address, bool] | None:
    """The room of a description that this instance published, and whether that offers enrolment."""
    try:
        config = json.loads(payload)
        is_ours = config["availability"][0]["topic"] == settings.topics.status(settings.instance)
        *_, feed, room, _ = config["state_topic"].split("/")
        offers_enrolment = "unique_id" in config["components"].get("enrol", ())
        return ((feed, room), offers_enrolment) if is_ours and config["origin"]["name"] == _ORIGIN else None
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:  # another program's device
        return None
