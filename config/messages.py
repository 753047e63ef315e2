"""What the daemon and its clients say to each other, as JSON."""

import codecs
import json
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from .errors import SpeakerdError

MAX_SPEAKER_ID = 128
MAX_JSON_BYTES = 65536


def speaker_id(text: str) -> str:
    """Any printable text. Composed, so that a name typed and a name from a macOS folder are one."""
    name = unicodedata.normalize("NFC", text).strip()
    if not 0 < len(name) <= MAX_SPEAKER_ID or any(
        unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name
    ):
        raise SpeakerdError(f"a speaker id is 1 to {MAX_SPEAKER_ID} printable characters, not {text[:40]!r}")
    return name


SpeakerId = Annotated[str, AfterValidator(speaker_id)]
FalseAcceptRate = Annotated[float, Field(ge=1e-6, le=0.2)]
RequestId = Annotated[str, Field(max_length=256)] | None


@dataclass(frozen=True)
class Claim:
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)  # account numbers come as either

    speaker: SpeakerId
    request_id: RequestId = None
    false_accept_rate: FalseAcceptRate | None = None  # counts only if it is stricter than the setting


@dataclass(frozen=True, kw_only=True)
class Command:
    # A misspelt key must not pass for its default: that could enrol someone outside their group.
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    request_id: RequestId = None


@dataclass(frozen=True, kw_only=True)
class Enroll(Command):
    feed: str
    stream: str
    speaker: SpeakerId
    replace: bool = False
    speech_s: Annotated[float, Field(ge=3, le=60)] = 20


@dataclass(frozen=True, kw_only=True)
class Forget(Command):
    speaker: SpeakerId
    opt_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Reply:
    schema: int = 1
    command: str
    request_id: str | None
    status: Literal["progress", "done", "failed"]
    speaker: str | None = None
    speech_s: float | None = None
    speakers: list[str] | None = None
    warnings: list[str] | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Message:
    kind: ClassVar[str]  # the last level of its topic

    schema: int = 1
    feed: str
    stream: str
    session: str
    seq: int
    time: str


@dataclass(frozen=True, kw_only=True)
class Decision(Message):
    final: bool
    score: float | None
    speech_s: float
    start_s: float
    end_s: float
    model: str


@dataclass(frozen=True)
class RunnerUp:
    speaker: str
    score: float


IdentificationDecision = Literal["identified", "unknown", "not_enough_speech"]
VerificationDecision = Literal["accept", "reject", "inconclusive", "not_enough_speech", "not_enrolled"]


@dataclass(frozen=True, kw_only=True)
class Identification(Decision):
    kind = "identification"

    turn: int
    decision: IdentificationDecision
    speaker: str | None
    runner_up: RunnerUp | None
    candidate: str | None = None
    threshold: float | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Verification(Decision):
    kind = "verification"

    decision: VerificationDecision
    claim: str
    request_id: str | None
    threshold: float | None
    reason: str | None
    candidate: str | None = None


@dataclass(frozen=True, kw_only=True)
class State(Message):
    kind = "state"

    state: Literal["started", "dropped", "ended", "refused"]
    reason: str | None
    lost_s: float | None = None


KINDS: dict[str, type[Message]] = {each.kind: each for each in (Identification, Verification, State)}
PUBLIC: tuple[type, ...] = (Claim, *KINDS.values(), Enroll, Forget, Reply)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def json_schema(kind: type) -> dict[str, Any]:
    return _adapter(kind).json_schema()


def to_json(message: object) -> bytes:
    kind: type = type(message)
    return _adapter(kind).dump_json(message)


def checked_claim(
    speaker: str, request_id: str | None = None, false_accept_rate: float | None = None
) -> Claim:
    """A claim from a program's arguments, held to the limits of one from the broker."""
    fields = {
        "speaker": speaker_id(speaker),
        "request_id": request_id,
        "false_accept_rate": false_accept_rate,
    }
    return from_json(Claim, json.dumps(fields).encode())


def from_json[T](kind: type[T], payload: bytes) -> T:
    if len(payload) > MAX_JSON_BYTES and not issubclass(kind, Reply):
        raise SpeakerdError(f"bad {kind.__name__.lower()}: over the limit of {MAX_JSON_BYTES} bytes")
    try:
        parsed: T = _adapter(kind).validate_json(payload.removeprefix(codecs.BOM_UTF8))  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise SpeakerdError(
            ": ".join([f"bad {kind.__name__.lower()}", *map(str, first["loc"][:1]), first["msg"]])
        ) from None
    return parsed
