// The record of verifications and of changes to the bank.

import { api, download } from "./api.js";
import { button, complain, el, field, fill, form, sentence, status, when } from "./dom.js";
import { plain } from "./words.js";

const SHOWN = 200;

function row({ time, event, speaker, decision, reason, score, threshold, feed, stream, detail, interface: by }) {
  const scores = score !== null && `score ${score.toFixed(1)}, needed ${threshold?.toFixed(1)}`;
  const facts = [event === "verified" && plain(decision), plain(reason), scores, feed && `${feed} / ${stream}`, detail, `by ${by}`];
  const what = sentence(event === "verified" ? "final verdict" : plain(event)).slice(0, -1);
  return el(
    "li",
    {},
    el("span.faint", {}, when(time)),
    el("span", {}, el("strong", {}, speaker ? `${what}: ${speaker}` : what), el("div.faint", {}, facts.filter(Boolean).join(" · "))),
  );
}

export function showHistory(main, _, signal) {
  const [speaker, stream, since, until] = ["text", "text", "date", "date"].map((type) => el("input", { type }));
  const [list, result] = [el("ul.rows"), status()];
  const instant = (date, time) => date.value && new Date(`${date.value}T${time}`).toISOString();
  const search = () => ({ speaker: speaker.value, stream: stream.value, since: instant(since, "00:00"), until: instant(until, "23:59:59.999") });
  const show = (events) => {
    const note = events.length === SHOWN ? `The newest ${SHOWN} are shown. The download has them all.` : !events.length && "Nothing is recorded for this search.";
    fill(result, note && el("p.faint", {}, note));
    fill(list, events.map(row));
  };
  const refresh = () => api("GET", "history", { query: { ...search(), limit: SHOWN }, signal }).then(show, (error) => complain(result, error));
  const save = () => download("history.csv", "history.csv", search()).catch((error) => complain(result, error));
  const fields = [field("Speaker", speaker), field("Stream", stream), field("From", since), field("To", until), el("button.main", {}, "Search")];
  fill(main, el("div.bar.top", {}, el("h2", {}, "History"), button("Download CSV", save)), form(refresh, el("div.bar", {}, fields)), result, list);
  refresh();
}
