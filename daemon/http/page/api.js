// Talks to the daemon. Every address is relative, so the page works under any path prefix.

const KEY = `speakerd token ${location.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set(value, remember) {
    token.clear();
    (remember ? localStorage : sessionStorage).setItem(KEY, value);
  },
  clear: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY)),
};

// A tag for templates, which keeps each value within its part of the path.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

async function send(method, address, { query = {}, body, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const isJson = body && !(body instanceof Blob);
  const offline = document.getElementById("offline");
  let response;
  try {
    response = await fetch(`v1/${address}?${new URLSearchParams(given)}`, {
      method,
      signal,
      headers: { Authorization: `Bearer ${token.get() ?? ""}` },
      body: isJson ? JSON.stringify(body) : body,
    });
  } catch (error) {
    if (signal?.aborted) throw error;
  }
  // A proxy in front of the daemon answers for it, but not in JSON.
  const problem = response?.ok ? null : await response?.json().catch(() => undefined);
  offline.hidden = problem !== undefined;
  if (!offline.hidden) throw Object.assign(new Error("the daemon does not answer"), { cause: "offline" });
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  if (problem) throw new Error(problem.reason, { cause: problem.cause });
  return response;
}

export async function api(method, address, options) {
  const response = await send(method, address, options);
  return response.status === 204 ? null : response.json();
}

export async function download(address, name, query) {
  const href = URL.createObjectURL(await (await send("GET", address, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Connects, and then gives the events of one kind. EventSource cannot send a token.
export async function events(kind, signal) {
  const reader = (await send("GET", "events", { query: { kind }, signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  return (async function* () {
    for (let rest = "", piece; !(piece = await reader.read()).done; ) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    }
  })();
}

// Runs `refresh` now and then again and again, until the signal ends it.
export async function poll(refresh, intervalMs, signal) {
  while (!signal.aborted) {
    if (!document.hidden) await refresh().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}
