"""A daemon with its HTTP API, and a client for it."""

import json
from urllib.parse import quote

import aiohttp

from .processes import free_port

READER, ADMIN, TENANT = "reader-secret", "admin-secret", "tenant-secret"


def serve_http(daemon, bank, **settings):
    """Gives its address, and its process."""
    tokens = json.dumps({"acme": {"token": TENANT, "group": "acme", "admin": True}})
    port = free_port()
    process = daemon(
        bank, http=port, http_token=READER, http_admin_token=ADMIN, http_tokens=tokens, **settings
    )
    return f"http://127.0.0.1:{port}", process


def speaker_path(name):
    return f"speakers/{quote(name, safe='')}"


async def ask(url, method, path, token=ADMIN, body=None, **query):
    """Gives the status, and the body as JSON if it is that."""
    content = {"data": body} if isinstance(body, bytes) else {"json": body}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request(
        method, f"{url}/v1/{path}", params=query, headers=headers, **content
    ) as response:
        return response.status, await (
            response.json() if response.content_type == "application/json" else response.read()
        )
