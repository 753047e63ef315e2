"""How an operation of the API is declared. Routing, checking and the OpenAPI document follow from it."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

from aiohttp import web
from pydantic import ConfigDict, TypeAdapter

from ...config.messages import adapter
from ...config.settings import HttpToken, Settings
from ...models.bank.history import Actor

AUDIO = bytes  # as the type of a body


@dataclass(frozen=True)
class Problem:
    """The body of every error."""

    cause: str
    reason: str


@dataclass(frozen=True)
class NoQuery:
    """The base of an operation's query parameters. A misspelt one must not pass for its default."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Call[Q = NoQuery, B = None]:
    """A request that has passed its checks."""

    request: web.Request
    rights: HttpToken
    query: Q
    body: B

    @property
    def actor(self) -> Actor:
        return Actor("http", tenant=self.rights.group)

    def may_see(self, feed: str, settings: Settings) -> bool:
        return self.rights.group in (None, settings.rules(feed).group)


type Handle = Callable[[Call[Any, Any]], Awaitable[Any]]


@dataclass(frozen=True)
class Operation:
    """`handle` gives an instance of `gives`, or a response of its own. Its docstring describes it."""

    route: str  # as "GET /v1/speakers/{id}"
    handle: Handle
    gives: Any = None  # a type, or a media type; nothing gives 204
    query: type = NoQuery
    body: type | None = None
    needs: Literal["any", "admin", "owner"] = "any"  # an owner is an admin who is not limited to a group
    status: int = 200

    @property
    def method(self) -> str:
        return self.route.split()[0]

    @property
    def path(self) -> str:
        return self.route.split()[1]


_ERRORS = {
    "400": "The request is malformed, or its audio cannot be used.",
    "401": "The token is missing or unknown.",
    "403": "The token lacks the right.",
    "404": "There is no such thing, as far as this token may know.",
    "408": "The body came too slowly.",
    "409": "It is refused, and nothing was changed.",
    "413": "It is past a limit.",
    "503": "Try again later.",
}


def openapi(operations: Iterable[Operation]) -> dict[str, Any]:
    operations = list(operations)
    types = {Problem, *(each for op in operations for each in (op.gives, op.body))} - {None, AUDIO}
    schemas, definitions = TypeAdapter.json_schemas(
        [(each, "validation", adapter(each)) for each in types if not isinstance(each, str)],
        ref_template="#/components/schemas/{model}",
    )

    def content(kind: Any) -> dict[str, Any]:
        if kind is AUDIO or isinstance(kind, str):
            media = "application/octet-stream" if kind is AUDIO else kind
            return {"content": {media: {"schema": {"type": "string", "format": "binary"}}}}
        return {"content": {"application/json": {"schema": schemas[kind, "validation"]}}}

    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        in_path = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
            for name in re.findall(r"\{(\w+)\}", each.path)
        ]
        in_query = [
            {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
            for name, schema in adapter(each.query).json_schema()["properties"].items()
        ]
        done = (
            {str(each.status): {"description": "Done.", **content(each.gives)}}
            if each.gives
            else {"204": {"description": "Done."}}
        )
        paths.setdefault(each.path, {})[each.method.lower()] = {
            "operationId": each.handle.__name__,
            "description": (each.handle.__doc__ or "")
            + " It needs an admin's token." * (each.needs != "any"),
            "parameters": in_path + in_query,
            **({"requestBody": {"required": True, **content(each.body)}} if each.body else {}),
            "responses": done
            | {status: {"description": text, **content(Problem)} for status, text in _ERRORS.items()},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "speakerd", "version": version("speakerd")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
