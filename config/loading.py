"""Settings come from flags, then SPEAKERD_* variables, then TOML."""

import difflib
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from pydantic import ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError

from .errors import SpeakerdError
from .settings import DATABASE_URL, NEURAL_OFF, FeedRules, HttpToken, Settings, WyomingProxy, expand_home
from .text import read_text

_PREFIX = "SPEAKERD_"
_TABLES = {
    "feed": FeedRules.model_fields,
    "wyoming": WyomingProxy.model_fields,
    "http_tokens": HttpToken.model_fields,
}


def _near_match(key: str, known: Iterable[str], cutoff: float) -> str | None:
    return next(iter(difflib.get_close_matches(key, list(known), 1, cutoff)), None)


def _known_keys(values: dict[str, Any], known: Iterable[str], where: str) -> dict[str, Any]:
    """In any letter case, and with - for _."""
    checked = {}
    for given, value in values.items():
        if (key := given.lower().replace("-", "_")) in checked:
            raise SpeakerdError(f"{where}: {key} is set twice")
        if key not in known:
            near = _near_match(key, known, 0.6)
            hint = f"; did you mean {near!r}?" if near else ""
            if key in Settings.model_fields:
                hint = "; move it above the first [section]"
            raise SpeakerdError(f"{where}: unknown setting {given!r}{hint}")
        checked[key] = value
    return checked


def _is_path(key: str, value: Any) -> bool:
    names_path = key in ("bank", "model", "corpus", "conditions_noise") or key.endswith("_file")
    if key == "neural_model":
        names_path = str(value).strip().lower() not in NEURAL_OFF
    return names_path and isinstance(value, str) and not DATABASE_URL.match(value)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        values = _known_keys(tomllib.loads(read_text(path, "the settings")), Settings.model_fields, str(path))
    except tomllib.TOMLDecodeError as error:
        raise SpeakerdError(f"{path} is not valid TOML: {error}") from error
    for key, value in values.items():
        if _is_path(key, value):
            values[key] = path.parent / expand_home(value)
        elif key in _TABLES and isinstance(value, dict):
            for name, table in value.items():
                if not isinstance(table, dict):
                    raise SpeakerdError(f"{path}: give the section a name, as in [{key}.NAME]")
                value[name] = {
                    inner: path.parent / expand_home(each) if _is_path(inner, each) else each
                    for inner, each in _known_keys(table, _TABLES[key], f"{path}, [{key}.{name}]").items()
                }
    return values


def _read_environment() -> dict[str, Any]:
    # Other programs set SPEAKERD_* too (SPEAKERD_SERVICE_HOST, in Kubernetes), so only near misses count.
    for name in os.environ:
        key = name.removeprefix(_PREFIX).lower()
        is_unknown = name.startswith(_PREFIX) and key not in Settings.model_fields
        if is_unknown and (near := _near_match(key, Settings.model_fields, 0.8)):
            raise SpeakerdError(f"unknown variable {name}; did you mean {_PREFIX}{near.upper()}?")
    try:
        return EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise SpeakerdError(f"a variable that holds a table must be JSON: {error}") from None


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given."""
    usual = user_config_path("speakerd") / "speakerd.toml"
    from_file = _read_toml(config or usual) if config or usual.is_file() else {}
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**(from_file | _read_environment() | given))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        raise SpeakerdError(f"bad setting {place}: {first['msg'].removeprefix('Value error, ')}") from None
