// What is in order, and what needs mending.

import { api, poll } from "./api.js";
import { el, fill, sentence } from "./dom.js";

function row({ name, is_ok, text }) {
  const state = el(is_ok ? "span.tag.good" : "span.tag.bad", {}, is_ok ? "in order" : "mend this");
  return el("li", {}, el("strong", {}, sentence(name).slice(0, -1)), el("span", {}, text), state);
}

export function showHealth(main, _, signal) {
  const list = el("ul.rows");
  fill(main, el("div.bar.top", {}, el("h2", {}, "Health")), list);
  poll(async () => fill(list, (await api("GET", "health", { signal })).map(row)), 5000, signal);
}
