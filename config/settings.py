"""The settings, and their limits. speakerd.toml explains each."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyAddress,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .broker import Broker, read_secret
from .errors import SpeakerdError
from .features import DEFAULT_FEATURES, canonical_features
from .messages import FalseAcceptRate, RtpCodec, speaker_id
from .topics import Topics, check_level

CLEAN_DB = 60.0  # the paper's name for speech with no noise added
DEFAULT_CONDITIONS_DB = (60.0, 40.0, 20.0, 10.0)  # docs/papers.md says why
NEURAL_OFF = ("off", "false", "none")
DATABASE_URL = re.compile(r"postgres(ql)?://")


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def _checked[T](check: Callable[[str], T]) -> AfterValidator:
    """Pydantic says which setting is at fault only for a ValueError."""

    def validate(text: str) -> T:
        try:
            return check(text)
        except SpeakerdError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate)


def _endpoint(given: Any) -> Any:
    """A port alone means loopback."""
    if isinstance(given, tuple):
        return given
    match = re.fullmatch(r"(?:\[?([\w.:-]+?)\]?:)?([0-9]{1,5})", str(given).strip())
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError('give a port, or "HOST:PORT"')
    return Endpoint(match[1] or "127.0.0.1", int(match[2]))


def expand_home(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, this leaves ~ alone when there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _bank(given: Any) -> Any:
    if not isinstance(given, str | Path):
        raise ValueError("give a file or a postgresql:// URL")
    return given if DATABASE_URL.match(str(given)) else expand_home(given)


def _listed(given: Any) -> Any:
    """Variables give lists as "a,b"."""
    return re.findall(r'[^,\[\]" ]+(?: +[^,\[\]" ]+)*', given) if isinstance(given, str) else given


def _microphones(given: Any) -> Any:
    return given if isinstance(given, dict) else {"mic": given}


def _broker_url(url: str) -> str:
    Broker.from_url(url)
    return url


def _prefix(prefix: str) -> str:
    return "/".join(check_level(level, "each level of a prefix") for level in prefix.split("/"))


def _loudest_last(conditions: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted({min(each, CLEAN_DB) for each in conditions}, reverse=True))


def installed_neural_model() -> Path:
    """Where `speakerd model install` puts it."""
    return user_data_path("speakerd") / "neural.onnx"


def _unless_off(given: Any) -> Any:
    return None if given is False or str(given).strip().lower() in NEURAL_OFF else given


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


RecogniserName = Annotated[
    Literal["adapted", "neural", "multicondition", "sphericity"], BeforeValidator(_lower)
]
UserPath = Annotated[Path, AfterValidator(expand_home)]
Address = Annotated[Endpoint, NoDecode, BeforeValidator(_endpoint)]
Level = Annotated[str, _checked(lambda text: check_level(text, "a name"))]
FeedOrAll = Annotated[str, _checked(lambda text: text if text == "+" else check_level(text, "a feed"))]
Levels = Annotated[tuple[Level, ...], NoDecode, BeforeValidator(_listed)]
Prefix = Annotated[str, _checked(_prefix)]
Decibels = Annotated[float, Field(ge=-10, le=100)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class FeedRules(_Table):
    group: Annotated[str, _checked(speaker_id)] | None = None
    watchlist: Annotated[str, _checked(speaker_id)] | None = None
    verify_only: bool = False
    channel: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check_groups_differ(self) -> Self:
        if self.watchlist and self.watchlist == self.group:
            raise ValueError("a feed's watchlist must be another group than its own")
        return self


class WyomingProxy(_Table):
    listen: Address
    upstream: Address
    tag_speaker: bool = False
    only_enrolled: bool = False


class HttpToken(_Table):
    token: SecretStr | None = None
    token_file: UserPath | None = None
    group: Annotated[str, _checked(speaker_id)] | None = None
    admin: bool = False


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SPEAKERD_", env_ignore_empty=True, extra="forbid", frozen=True, coerce_numbers_to_str=True
    )

    bank: Annotated[Path | str, BeforeValidator(_bank)] = Field(
        default_factory=lambda: user_data_path("speakerd") / "bank.sqlite", repr=False
    )
    recogniser: RecogniserName = "adapted"
    model: UserPath | None = None
    # Looked up once, so that a daemon and its workers agree even if a model is installed meanwhile.
    neural_model: Annotated[UserPath | None, BeforeValidator(_unless_off)] = Field(
        default_factory=lambda: file if (file := installed_neural_model()).is_file() else None
    )
    corpus: UserPath | None = None
    conditions_db: Annotated[
        tuple[Decibels, ...], NoDecode, BeforeValidator(_listed), AfterValidator(_loudest_last)
    ] = Field(DEFAULT_CONDITIONS_DB, min_length=1, max_length=16)
    conditions_noise: UserPath | None = None
    conditions_pooled: bool = False
    features: Annotated[str, _checked(canonical_features)] = DEFAULT_FEATURES

    false_accept_rate: FalseAcceptRate = 0.01
    false_name_rate: float = Field(0.05, ge=1e-6, le=0.5)
    false_alarm_rate: FalseAcceptRate = 0.01
    replay_check: bool = True
    replay_calls: int = Field(0, ge=0, le=20)
    turn_silence_s: float = Field(0.8, ge=0.2, le=60)
    spot_checks: bool = True
    stream_idle_s: float = Field(30, ge=0.5, le=86400)
    max_streams: int = Field(2000, ge=1)
    recent_audio_s: float = Field(0, ge=0, le=3600)
    recent_audio_mb: float = Field(64, gt=0, le=4096)
    history_days: float = Field(90, ge=0, le=36500)
    history_names: bool = False

    broker: Annotated[str, _checked(_broker_url)] | None = Field(None, repr=False)
    broker_password_file: UserPath | None = None
    broker_ca_file: UserPath | None = None
    broker_cert_file: UserPath | None = None
    broker_key_file: UserPath | None = None
    embedded_port: int = Field(1883, ge=1, le=65535)
    prefix: Prefix = "speakerd"
    instance: Level = "main"
    feeds: Levels = ()
    admin_commands: bool = False
    metrics: Address | None = None
    http: Address | None = None
    http_ingress_from: IPvAnyAddress | None = None
    http_token: SecretStr | None = None
    http_token_file: UserPath | None = None
    http_admin_token: SecretStr | None = None
    http_admin_token_file: UserPath | None = None

    mic: Annotated[dict[Level, str], NoDecode, BeforeValidator(_microphones)] = Field(default_factory=dict)
    hermes: bool = False
    home_assistant: bool = False
    home_assistant_prefix: Prefix = "homeassistant"
    home_feeds: Levels = ()
    home_speaker_s: float = Field(5, ge=0.5, le=86400)

    rtp: Address | None = None
    audiosocket: Address | None = None
    websocket: Address | None = None
    websocket_hosts: Levels = ()
    twilio_url: str | None = None
    twilio_token: SecretStr | None = None
    twilio_token_file: UserPath | None = None

    rtp_payload_types: dict[Annotated[int, Field(ge=0, le=127)], RtpCodec] = Field(default_factory=dict)
    wyoming: dict[Level, WyomingProxy] = Field(default_factory=dict)
    http_tokens: dict[Level, HttpToken] = Field(default_factory=dict)
    feed: dict[FeedOrAll, FeedRules] = Field(default_factory=dict)

    @property
    def broker_address(self) -> Broker:
        if self.broker is None:
            return Broker(port=self.embedded_port)
        password = read_secret(self.broker_password_file) if self.broker_password_file else None
        return Broker.from_url(self.broker).secured(
            password, self.broker_ca_file, self.broker_cert_file, self.broker_key_file
        )

    @property
    def twilio_secret(self) -> str | None:
        given = self.twilio_token.get_secret_value() if self.twilio_token else None
        secret = read_secret(self.twilio_token_file) if self.twilio_token_file else given
        if secret is not None and not (secret and self.twilio_url):
            raise SpeakerdError("to check Twilio's signature, set both its token and twilio_url")
        return secret

    @property
    def http_secrets(self) -> dict[str, HttpToken]:
        """Each token, with its rights."""
        given = [
            HttpToken(token=self.http_token, token_file=self.http_token_file),
            HttpToken(token=self.http_admin_token, token_file=self.http_admin_token_file, admin=True),
        ]
        secrets: dict[str, HttpToken] = {}
        for each in [*(each for each in given if each.token or each.token_file), *self.http_tokens.values()]:
            secret = (
                read_secret(each.token_file)
                if each.token_file
                else each.token and each.token.get_secret_value()
            )
            if not isinstance(secret, str) or not re.fullmatch(r"[!-~]+", secret := secret.strip()):
                raise SpeakerdError("an HTTP token is empty, or holds spaces or characters outside ASCII")
            if secrets.setdefault(secret, each) is not each:
                raise SpeakerdError("two HTTP tokens are the same; give each its own")
        if self.http and not secrets:
            raise SpeakerdError("http needs a token; set http_token or http_admin_token")
        return secrets

    @property
    def gmm(self) -> str:
        """The recogniser that hears all the audio. Even `neural` needs one, to follow the voice."""
        return "adapted" if self.recogniser == "neural" else self.recogniser

    @property
    def neural_file(self) -> Path | None:
        """The neural model that the recogniser works with, if any."""
        if self.recogniser == "neural" and not self.neural_model:
            raise SpeakerdError("the recogniser `neural` needs a neural model; run `speakerd model install`")
        return self.neural_model if self.gmm == "adapted" else None

    @property
    def corpus_folder(self) -> Path:
        if self.corpus is None:
            raise SpeakerdError("name the corpus folder, or set SPEAKERD_CORPUS")
        return self.corpus

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def rules(self, feed: str) -> FeedRules:
        return self.feed.get(feed) or self.feed.get("+") or _NO_RULES

    @property
    def watchlists(self) -> set[str]:
        return {each.watchlist for each in self.feed.values() if each.watchlist}

    def watchlists_for(self, groups: Collection[str]) -> set[str]:
        """Those that a speaker in these groups must not be on. Someone who is being listed has none."""
        if self.watchlists.intersection(groups):
            return set()
        feeds = (
            each for each in self.feed.values() if not groups or each.group is None or each.group in groups
        )
        return {each.watchlist for each in feeds if each.watchlist}

    @property
    def rooms(self) -> set[tuple[str, str]]:
        """The feed and stream of those that the settings name."""
        return {("local", room) for room in self.mic} | {("wyoming", room) for room in self.wyoming}

    def is_home(self, feed: str) -> bool:
        """Whether its streams are rooms."""
        return feed in ("local", "hermes", "wyoming", *self.home_feeds)

    def check_gives_names(self, feed: str) -> None:
        if self.rules(check_level(feed, "a feed")).verify_only:
            raise SpeakerdError(
                f"the feed {feed!r} is verify_only; verify a claim instead, or name another feed"
            )


_NO_RULES = FeedRules()
