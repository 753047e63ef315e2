// Each room and call as it is now. Only a screenful is fetched, however many there are.

import { api, poll } from "./api.js";
import { button, complain, dialog, el, field, fill, form, status } from "./dom.js";
import { showEnrolment } from "./enrol.js";
import { verdict, whoSpeaks, whyUnknown } from "./words.js";

const SHOWN = 48;
const POINTS = 75;
const INTERVAL_MS = 400;

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

async function thatWas({ feed, stream, session, turn, candidate }) {
  const [name, result] = [el("input", { required: true, value: candidate ?? "" }), status()];
  const names = el("datalist", { id: "names" });
  name.setAttribute("list", names.id);
  const add = () => {
    fill(result, "Checking…");
    api("POST", "correct", { body: { speaker: name.value, feed, stream, session, turn } }).then(
      (enrolment) => showEnrolment(result, enrolment),
      (error) => complain(result, error),
    );
  };
  const help = "That turn is added to their voice, if it passes for theirs.";
  dialog("That was…", el("p", {}, help), form(add, field("Name", name), names, el("button.main", {}, "Add")), result);
  const speakers = await api("GET", "speakers").catch(() => []);
  fill(names, speakers.slice(0, 500).map((each) => el("option", { value: each.id })));
}

class Card {
  points = [];

  constructor({ feed, stream }, mayCorrect) {
    this.mayCorrect = mayCorrect;
    [this.state, this.who, this.why, this.claim, this.listed, this.scores] = ["span.faint", "div.who", "p.faint", "p", "div", "div.faint"].map((tag) => el(tag));
    this.level = el("meter", { min: -60, max: 0, high: -1, optimum: -20, ariaLabel: "Level" });
    this.lines = [svg("path", { class: "threshold" }), svg("path", {})];
    const chart = svg("svg", { class: "chart", viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": true });
    chart.append(...this.lines);
    this.correct = button("That was…", () => thatWas(this.unknownTurn), "quiet");
    const title = el("div.spread", {}, el("h3", {}, `${feed} / ${stream}`), this.state);
    this.element = el("section.card", {}, title, this.level, this.who, this.why, this.claim, this.listed, chart, el("div.spread", {}, this.scores, this.correct));
  }

  update({ latest: { state, identification, verification, watchlist }, is_open, level_db, score, threshold }) {
    if (state.session !== this.session) [this.session, this.points] = [state.session, []];
    this.element.classList.toggle("ended", !is_open);
    fill(this.state, is_open ? "live" : state.state === "refused" ? `refused: ${state.reason}` : "ended");
    this.level.value = level_db ?? -60;
    fill(this.who, identification ? whoSpeaks(identification) : is_open && !verification && "Listening…");
    this.who.classList.toggle("good", Boolean(identification?.speaker));
    fill(this.why, identification && whyUnknown(identification));
    fill(this.listed, watchlist && el("strong.bad", {}, `Matches ${watchlist.speaker} on the watchlist ${watchlist.watchlist}`));
    const [words, style] = verification ? verdict(verification) : [];
    fill(this.claim, verification && [`Claims to be ${verification.claim}: `, el(`strong.${style}`, {}, words)]);
    if (identification?.final && identification.decision === "unknown") this.unknownTurn = identification;
    else if (identification) this.unknownTurn = null;
    this.correct.hidden = !(this.mayCorrect && this.unknownTurn);
    if (is_open) this.points = [...this.points.slice(1 - POINTS), [threshold, score]];
    else ({ score, threshold } = verification ?? identification ?? {});
    fill(this.scores, typeof score === "number" && `Score ${score.toFixed(1)}, needs ${threshold?.toFixed(1)} (dashed)`);
    this.draw();
  }

  draw() {
    const values = this.points.flat().filter((each) => each !== null);
    const [low, high] = [Math.min(0, ...values), Math.max(8, ...values)];
    const step = (line) => (point, at) => {
      const isJoined = typeof this.points[at - 1]?.[line] === "number";
      return point[line] === null ? "" : `${isJoined ? "L" : "M"}${at / Math.max(this.points.length - 1, 10)} ${(high - point[line]) / (high - low)}`;
    };
    this.lines.forEach((each, line) => each.setAttribute("d", this.points.map(step(line)).join("")));
  }
}

export function showLive(main, abilities, signal) {
  const search = el("input", { type: "search", placeholder: "Find a call or a name", ariaLabel: "Find a call or a name" });
  const [count, hint, list] = [el("span.faint"), el("div"), el("div.cards")];
  fill(main, el("div.bar.top", {}, el("h2", {}, "Live"), count, search), hint, list);
  let cards = new Map();
  const refresh = async () => {
    const { open, shown } = await api("GET", "readings", { query: { search: search.value, limit: SHOWN }, signal });
    const former = cards;
    cards = new Map();
    for (const reading of shown) {
      const key = `${reading.latest.feed}/${reading.latest.stream}`;
      cards.set(key, former.get(key) ?? new Card(reading.latest, abilities.admin && abilities.keeps_recent_audio));
      cards.get(key).update(reading);
    }
    // Cards that stay are not moved, so that the keyboard's focus stays too.
    for (const [key, card] of former) if (!cards.has(key)) card.element.remove();
    list.prepend(...[...cards].filter(([key]) => !former.has(key)).map(([, card]) => card.element));
    fill(count, `${open} open${open > SHOWN ? `, of which the newest ${SHOWN} are shown` : ""}`);
    const nothing = search.value ? "Nothing matches." : "No room or call has sent audio lately. Each appears here when it does.";
    fill(hint, !shown.length && el("p", {}, nothing));
  };
  const isEmpty = el("p.card", {}, "Nobody is enrolled, so every voice is unknown. ", el("a", { href: "#people" }, "Add someone"), ".");
  if (abilities.is_bank_empty) hint.before(isEmpty);
  poll(refresh, INTERVAL_MS, signal);
}
