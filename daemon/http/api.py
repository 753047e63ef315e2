"""Serves the API's operations and the web page: who may ask, how much, and how errors look."""

import asyncio
import contextlib
import hmac
import logging
import re
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from ...config.errors import NotFoundError, RefusedError, SpeakerdError, TooLargeError, UnavailableError
from ...config.messages import MAX_JSON_BYTES, adapter, explained, from_json, to_json
from ...config.settings import Endpoint, HttpToken, Settings
from .operations import AUDIO, Call, Operation, Problem, openapi
from .server import http_listener

log = logging.getLogger(__name__)

PAGE = Path(__file__).with_name("page")
MAX_UPLOAD_BYTES = 32 << 20
_MOST_UPLOADS = 8  # being received, waiting or being heard
_MOST_CONNECTIONS = 2000
_BODY_PATIENCE_S = 30
_STATUSES = {NotFoundError: 404, RefusedError: 409, TooLargeError: 413, UnavailableError: 503}
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'"
# No CORS header is ever sent, so another site's scripts can neither send a token nor read an answer.
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "speakerd",
}


def _problem(status: int, cause: str, reason: str, **headers: str) -> web.Response:
    return web.Response(
        status=status, body=to_json(Problem(cause, reason)), content_type="application/json", headers=headers
    )


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except SpeakerdError as error:
        status = _STATUSES.get(type(error), 400)
        return _problem(status, error.cause, str(error), **{"Retry-After": "1"} if status == 503 else {})
    except web.HTTPException as error:
        headers = {
            name: error.headers[name] for name in ("Allow", "WWW-Authenticate") if name in error.headers
        }
        return _problem(error.status, HTTPStatus(error.status).name.lower(), error.reason, **headers)
    except ConnectionError:
        raise
    except Exception:
        log.exception("could not answer an HTTP request")
        return _problem(500, "fault", "the daemon failed; its log says more")


def _is_ingress(request: web.Request, settings: Settings) -> bool:
    return settings.http_ingress_from is not None and request.remote == str(settings.http_ingress_from)


async def _add_headers(settings: Settings, request: web.Request, response: web.StreamResponse) -> None:
    is_framed = _is_ingress(request, settings)  # by the proxy's own site
    response.headers.update(_HEADERS)
    response.headers["Content-Security-Policy"] = (
        f"{_POLICY}; frame-ancestors '{'self' if is_framed else 'none'}'"
    )
    response.headers["X-Frame-Options"] = "SAMEORIGIN" if is_framed else "DENY"


async def _read_body(request: web.Request, most: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_PATIENCE_S):
            while max(len(body), request.content_length or 0) <= most:
                if not (piece := await request.content.readany()):
                    return bytes(body)
                body += piece
    except TimeoutError:
        raise web.HTTPRequestTimeout(reason=f"the body took over {_BODY_PATIENCE_S} s") from None
    except web.RequestPayloadError:
        raise SpeakerdError("the body is not encoded as its headers say") from None
    raise TooLargeError(f"the body is over the limit of {most} bytes")


class _Gate:
    def __init__(self, settings: Settings) -> None:
        self._tokens = {secret.encode(): rights for secret, rights in settings.http_secrets.items()}
        self._settings, self._uploads = settings, 0

    def _rights(self, request: web.Request, operation: Operation) -> HttpToken:
        if _is_ingress(request, self._settings):
            # The proxy knows its users by a cookie, which a browser may send for another site's request too.
            if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
                raise web.HTTPForbidden(reason="another site may not call this")
            return HttpToken(admin=True)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        known = [rights for secret, rights in self._tokens.items() if hmac.compare_digest(secret, given)]
        if not known:
            reason = "send a known token, as Authorization: Bearer TOKEN"
            raise web.HTTPUnauthorized(reason=reason, headers={"WWW-Authenticate": "Bearer"})
        (rights,) = known
        if (operation.needs != "any" and not rights.admin) or (operation.needs == "owner" and rights.group):
            raise web.HTTPForbidden(reason="this token may not do that")
        return rights

    async def serve(self, operation: Operation, request: web.Request) -> web.StreamResponse:
        rights, is_upload = self._rights(request, operation), operation.body is AUDIO
        try:
            if len(set(request.query)) < len(request.query):
                raise SpeakerdError("bad query: a parameter is given twice")
            query = adapter(operation.query).validate_python(dict(request.query))
        except ValidationError as error:
            raise explained(error, "query") from None
        if is_upload and self._uploads >= _MOST_UPLOADS:
            raise UnavailableError(f"{_MOST_UPLOADS} uploads are waiting already", cause="busy")
        self._uploads += is_upload
        try:
            body: Any = operation.body and await _read_body(
                request, MAX_UPLOAD_BYTES if is_upload else MAX_JSON_BYTES
            )
            body = body if is_upload or not operation.body else from_json(operation.body, body)
            result = await operation.handle(Call(request, rights, query, body))
        finally:
            self._uploads -= is_upload
        if isinstance(result, web.StreamResponse):
            return result
        if not operation.gives:
            return web.Response(status=204)
        data = adapter(Any if isinstance(result, dict) else operation.gives).dump_json(result)
        return web.Response(status=operation.status, body=data, content_type="application/json")


def _constant(body: bytes, media_type: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.Response(body=body, content_type=media_type, charset="utf-8")

    return handle


def serve_api(
    endpoint: Endpoint, settings: Settings, operations: Iterable[Operation]
) -> contextlib.AbstractAsyncContextManager[None]:
    """The page's own files and the OpenAPI document hold nothing of a site, and need no token."""
    application, gate, operations = (
        web.Application(middlewares=[_errors_as_json]),
        _Gate(settings),
        list(operations),
    )
    application.on_response_prepare.append(partial(_add_headers, settings))
    for each in operations:
        # aiohttp's own pattern for a part of the path leaves out braces, which a name may hold.
        application.router.add_route(
            each.method, re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", each.path), partial(gate.serve, each)
        )
    application.router.add_get(
        "/v1/openapi.json", _constant(adapter(Any).dump_json(openapi(operations)), "application/json")
    )
    for file in (each for each in PAGE.iterdir() if each.suffix in _MEDIA_TYPES):
        path = "/" + file.name.removesuffix("index.html")
        application.router.add_get(path, _constant(file.read_bytes(), _MEDIA_TYPES[file.suffix]))
    return http_listener("HTTP", endpoint, application, _MOST_CONNECTIONS)
