"""Settings: flags, then SPEAKERD_* variables, then TOML. speakerd.toml explains each."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_config_path, user_data_path
from pydantic import AfterValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from .broker import Broker
from .errors import SpeakerdError
from .topics import Topics, check_level

RecogniserName = Literal["adapted", "multicondition"]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]

_PREFIX = "SPEAKERD_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, coerce_numbers_to_str=True
    )

    bank: UserPath = Field(default_factory=lambda: user_data_path("speakerd") / "bank.sqlite")
    recogniser: RecogniserName = "adapted"
    model: UserPath | None = None
    corpus: UserPath | None = None

    broker: str | None = Field(None, repr=False)
    embedded_port: int = Field(1883, ge=1, le=65535)
    prefix: str = "speakerd"
    instance: str = "main"
    mic: str | None = None

    false_accept_rate: float = Field(0.01, ge=1e-6, le=0.2)
    false_name_rate: float = Field(0.05, ge=1e-6, le=0.5)
    turn_silence_s: float = Field(0.8, ge=0.2, le=60)
    stream_idle_s: float = Field(30, ge=0.5, le=86400)
    max_streams: int = Field(2000, ge=1)

    @field_validator("broker")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url is not None:
            Broker.from_url(url)
        return url

    @field_validator("prefix")
    @classmethod
    def _is_topic(cls, prefix: str) -> str:
        return "/".join(check_level(level, "each level of the prefix") for level in prefix.split("/"))

    @field_validator("instance")
    @classmethod
    def _is_level(cls, instance: str) -> str:
        return check_level(instance, "the instance")

    @property
    def broker_address(self) -> Broker:
        return Broker.from_url(self.broker) if self.broker else Broker(port=self.embedded_port)

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)


def _near_match(key: str, cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(key.lower(), Settings.model_fields, 1, cutoff)), None)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SpeakerdError(f"cannot read the settings in {path}: {error.strerror}") from error
    except ValueError as error:
        raise SpeakerdError(f"{path} is not valid TOML in UTF-8: {error}") from error
    for key, value in values.items():
        if isinstance(value, dict):
            raise SpeakerdError(f"{path}: settings have no sections; remove [{key}]")
        if key not in Settings.model_fields:
            near = _near_match(key, 0.6)
            raise SpeakerdError(
                f"{path}: unknown setting {key!r}" + (f"; did you mean {near!r}?" if near else "")
            )
        if key in ("bank", "model", "corpus") and isinstance(value, str):
            values[key] = path.parent / Path(value).expanduser()
    return values


def _read_environment() -> dict[str, Any]:
    # Other programs set SPEAKERD_* too (SPEAKERD_SERVICE_HOST, in Kubernetes), so only near misses count.
    for name in os.environ:
        key = name.removeprefix(_PREFIX).lower()
        if name.startswith(_PREFIX) and key not in Settings.model_fields and (near := _near_match(key, 0.75)):
            raise SpeakerdError(f"unknown variable {name}; did you mean {_PREFIX}{near.upper()}?")
    return EnvSettingsSource(Settings)()


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given."""
    usual = user_config_path("speakerd") / "speakerd.toml"
    from_file = _read_toml(config or usual) if config or usual.is_file() else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(from_file | _read_environment() | given))
    except ValidationError as error:
        first = error.errors()[0]
        raise SpeakerdError(f"bad setting {first['loc'][0]}: {first['msg']}") from None
