"""What the daemon and its clients say to each other, as JSON."""

import codecs
import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from ipaddress import ip_address
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from .errors import SpeakerdError
from .records import ClipInfo, Details, Enrolment, Speaker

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
_CODECS = r"pcmu|pcma|g722|opus|PCMU|PCMA|G722|OPUS|Opus|(mulaw|alaw|s16be|s16le)-(8000|[1-9][0-9]{4})"
RtpCodec = Annotated[str, Field(pattern=f"^({_CODECS})$"), AfterValidator(lambda name: name.lower())]
RequestId = Annotated[str, Field(max_length=256)] | None


@dataclass(frozen=True)
class Claim:
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)  # account numbers come as either

    speaker: SpeakerId
    request_id: RequestId = None
    false_accept_rate: FalseAcceptRate | None = None  # counts only if it is stricter than the setting


def _sender(source: str) -> tuple[str, int]:
    host, _, port = source.strip().rpartition(":")
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ValueError('give "ADDRESS:PORT"')
    return str(ip_address(host.strip("[]"))), int(port)


def _checked_source(source: str) -> str:
    _sender(source)
    return source


@dataclass(frozen=True)
class Announcement:
    """Names the RTP source whose packets are a call's."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    source: Annotated[str, Field(max_length=64), AfterValidator(_checked_source)]
    codec: RtpCodec | None = None
    payload_type: Annotated[int, Field(ge=0, le=127)] | None = None  # that carries the codec
    claim: Claim | None = None

    @property
    def sender(self) -> tuple[str, int]:
        return _sender(self.source)


@dataclass(frozen=True, kw_only=True)
class Command:
    # A misspelt key must not pass for its default: that could enrol someone outside their group.
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True, extra="forbid")

    request_id: RequestId = None


@dataclass(frozen=True, kw_only=True)
class AboutSpeaker(Command):
    speaker: SpeakerId


@dataclass(frozen=True, kw_only=True)
class AboutStream(Command):
    feed: str
    stream: str


@dataclass(frozen=True, kw_only=True)
class Update(AboutSpeaker, Details):
    pass


@dataclass(frozen=True, kw_only=True)
class Enroll(Update, AboutStream):
    replace: bool = False
    force: bool = False
    speech_s: Annotated[float, Field(ge=3, le=60)] = 20
    timeout_s: Annotated[float, Field(ge=1, le=86400)] = 300
    heard: bool = False  # begin with the speech that the stream has had already
    room: bool | None = None  # go on through later streams of that id. Unset: as the feed is a home's or not


@dataclass(frozen=True, kw_only=True)
class Correct(AboutSpeaker, AboutStream):
    """Adds one recent turn to a speaker. Unset, `session` and `turn` are the latest."""

    session: str | None = None
    turn: int | None = None
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class Forget(AboutSpeaker):
    opt_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Rename(AboutSpeaker):
    to: SpeakerId


@dataclass(frozen=True, kw_only=True)
class DeleteClip(AboutSpeaker):
    clip: str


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
    cause: str | None = None
    enrolment: Enrolment | None = None
    enrolling: dict[str, float] | None = None  # each one's progress
    details: Speaker | None = None
    clips: list[ClipInfo] | None = None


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
class WatchlistMatch(Decision):
    """Sent once for each listed speaker whom a stream's voice matches."""

    kind = "watchlist"

    watchlist: str
    speaker: str
    threshold: float


@dataclass(frozen=True, kw_only=True)
class State(Message):
    kind = "state"

    state: Literal["started", "dropped", "ended", "refused"]
    reason: str | None
    lost_s: float | None = None


KINDS: dict[str, type[Message]] = {
    each.kind: each for each in (Identification, Verification, WatchlistMatch, State)
}
PUBLIC: tuple[type, ...] = (
    Claim,
    Announcement,
    *KINDS.values(),
    Enroll,
    Correct,
    Update,
    Rename,
    DeleteClip,
    Forget,
    Reply,
)


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def json_schema(kind: type) -> dict[str, Any]:
    return adapter(kind).json_schema()


def to_json(message: object) -> bytes:
    kind: type = type(message)
    return adapter(kind).dump_json(message)


def checked[T](kind: type[T], fields: Mapping[str, Any]) -> T:
    """From a program's arguments, held to the limits of a message from the broker."""
    return from_json(kind, json.dumps(fields, default=str).encode())


def checked_claim(
    speaker: str, request_id: str | None = None, false_accept_rate: float | None = None
) -> Claim:
    return checked(
        Claim,
        {"speaker": speaker_id(speaker), "request_id": request_id, "false_accept_rate": false_accept_rate},
    )


def utc_text(time: datetime | str) -> str:
    """As messages give their `time`. One without a zone is local."""
    try:
        parsed = datetime.fromisoformat(time) if isinstance(time, str) else time
        return parsed.astimezone(UTC).isoformat(timespec="milliseconds")
    except ValueError, OverflowError:
        raise SpeakerdError(
            f"give a time as 2027-01-31 or 2027-01-31T14:30, not {str(time)[:40]!r}"
        ) from None


def from_json[T](kind: type[T], payload: bytes) -> T:
    if len(payload) > MAX_JSON_BYTES and not issubclass(kind, Reply):
        raise SpeakerdError(f"bad {kind.__name__.lower()}: over the limit of {MAX_JSON_BYTES} bytes")
    try:
        parsed: T = adapter(kind).validate_json(payload.removeprefix(codecs.BOM_UTF8))  # type: ignore[arg-type]
    except ValidationError as error:
        raise explained(error, kind.__name__.lower()) from None
    return parsed


def explained(error: ValidationError, what: str) -> SpeakerdError:
    first = error.errors()[0]
    return SpeakerdError(": ".join([f"bad {what}", *map(str, first["loc"][:1]), first["msg"]]))
