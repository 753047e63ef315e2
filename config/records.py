"""What the bank tells about its speakers and its history, in the same form through every interface."""

from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

type Grade = Literal["good", "fair", "poor"]
type EnrolmentState = Literal["enrolling", "enrolled"]

_PRINTABLE = r"^[^\x00-\x1f\x7f-\x9f]*$"


@dataclass(frozen=True, kw_only=True)
class Details:
    """What an operator notes about a speaker. None leaves a field as it is, and "" or 0 clears it."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    consent_date: date | Literal[""] | None = None  # today, if only a note is given
    consent_note: Annotated[str, Field(max_length=1000, pattern=_PRINTABLE)] | None = None
    retention_days: Annotated[int, Field(ge=0, le=36500)] | None = None
    person: Annotated[str, Field(max_length=128, pattern=r"^(person\.[a-z0-9_]+)?$")] | None = None


@dataclass(frozen=True, kw_only=True)
class Speaker:
    id: str
    speech_s: float
    clips: int
    rate: int  # the highest among the clips
    updated: str
    groups: list[str]
    state: EnrolmentState
    progress: float  # from 0 to 1, towards being enrolled
    quality: Grade | None  # when their speech last changed
    consent_date: str | None
    consent_note: str | None
    last_recognised: str | None
    retention_days: int | None
    expires: str | None  # when they will be forgotten, unless they are recognised or enrolled before
    person: str | None  # their entity in Home Assistant


@dataclass(frozen=True, kw_only=True)
class ClipInfo:
    id: str
    added: str
    source: str | None
    speech_s: float
    rate: int
    quality: Literal["good", "noisy", "clipped"] | None  # None for a clip from a bank of format 1
    snr_db: float | None
    clipped: float | None  # the share of samples at the peak


@dataclass(frozen=True)
class Match:
    """Another speaker who seems to have the same voice."""

    speaker: str
    score: float


@dataclass(frozen=True)
class Quality:
    """How some of a speaker's own speech fares against a voiceprint that is made from the rest."""

    grade: Grade
    score: float
    threshold: float
    advice: str | None


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    """What was added to the bank."""

    speaker: str
    speech_s: float  # that was new
    total_s: float
    state: EnrolmentState
    progress: float
    snr_db: float
    clipped: float
    quality: Quality | None = None  # None while they are enrolling
    matches: list[Match] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # why each recording that could not be read was not

    @property
    def remarks(self) -> list[str]:
        """The quality and the matches, as sentences for a person."""
        remarks = [f"this voice seems to be enrolled as {each.speaker} too" for each in self.matches]
        if self.quality and self.quality.grade == "poor":
            remarks.insert(0, f"poor quality, so they may seldom be accepted: {self.quality.advice}")
        return remarks


@dataclass(frozen=True, kw_only=True)
class Event:
    """One entry in the history."""

    time: str
    event: str
    interface: str
    speaker: str | None = None  # who was claimed, named or changed
    feed: str | None = None
    stream: str | None = None
    session: str | None = None
    decision: str | None = None
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    detail: str | None = None
