// The dialogs that take speech: adding someone, and trying a voice.

import { api, events, path } from "./api.js";
import { button, complain, dialog, el, field, fill, sentence, status } from "./dom.js";
import { record } from "./recorder.js";
import { whoSpeaks, whyUnknown } from "./words.js";

const ENROL_S = 20;
const TRY_S = 5;
const OVERRULABLE = ["different_voice", "several_voices", "watchlist"];

export function showEnrolment(where, { speaker, state, speech_s, progress, quality, matches, warnings }) {
  const added = `${speech_s.toFixed(1)} s of speech was added.`;
  const notes = [quality?.advice, ...warnings, ...matches.map((each) => `this voice seems to be enrolled as ${each.speaker} too`)];
  fill(
    where,
    state === "enrolled"
      ? el("p", {}, el("strong", {}, `${speaker} is enrolled.`), ` ${added}`)
      : el("p", {}, `${added} ${speaker} is ${Math.round(100 * progress)}% enrolled, so add more.`),
    quality && el("p", {}, "Quality: ", el(`strong.${quality.grade}`, {}, quality.grade)),
    notes.filter(Boolean).map((each) => el("p.faint", {}, sentence(each))),
  );
}

// Shows a level and a progress bar while speech is gathered.
function meters(where, text, wantedS, ...buttons) {
  const level = el("meter", { min: -60, max: 0, value: -60, high: -1, optimum: -20 });
  const progress = el("progress", { max: wantedS, value: 0 });
  fill(where, el("p", {}, text), field("Level", level), field("Speech", progress), el("div.bar", {}, buttons));
  buttons[0].focus();
  return { level, progress };
}

// The controls that get a recording, from the microphone or a file, and hand it to `use`.
function sources(result, wantedS, prompt, isReady, use) {
  const controls = el("div.bar");
  let stop = new AbortController();
  const run = async (work) => {
    if (!isReady()) return;
    controls.inert = true;
    await work().catch((error) => complain(result, error));
    controls.inert = false;
  };
  const fromMicrophone = async () => {
    stop = new AbortController();
    const box = controls.closest("dialog");
    box.addEventListener("close", () => stop.abort());
    const { level, progress } = meters(result, prompt, wantedS, button("Done", () => stop.abort()));
    const recording = await record(wantedS, (db, seconds) => ([level.value, progress.value] = [db, seconds]), stop.signal);
    if (box.open) await use(recording, "microphone");
  };
  const file = el("input", { type: "file", hidden: true });
  file.onchange = () => run(() => use(file.files[0], file.files[0].name)).then(() => (file.value = ""));
  const choose = () => isReady() && file.click();
  fill(controls, button("Use the microphone", () => run(fromMicrophone), "main"), button("Choose a file", choose), file);
  return { controls, run };
}

async function fromRoom({ feed, stream }, command, result, signal) {
  const body = { ...command, feed, stream, request_id: String(Math.random()), speech_s: ENROL_S };
  const replies = await events("reply", signal);
  await api("POST", "enroll", { body });
  const cancel = () => api("POST", "cancel", { body: { feed, stream } }).catch(() => {});
  signal.addEventListener("abort", cancel);
  const prompt = `Go to ${stream} and give ordinary commands. Nobody else should speak there meanwhile.`;
  const { level, progress } = meters(result, prompt, ENROL_S, button("Cancel", cancel));
  const readLevel = async () => {
    const { shown } = await api("GET", "readings", { query: { search: `${feed}/${stream} `, limit: 1 } });
    level.value = shown[0]?.level_db ?? -60;
  };
  const timer = setInterval(() => readLevel().catch(() => {}), 300);
  try {
    for await (const reply of replies) {
      if (reply.request_id !== body.request_id) continue;
      if (reply.status === "done") return reply.enrolment;
      if (reply.status === "failed") throw new Error(reply.reason);
      progress.value = reply.speech_s;
    }
    throw new Error("the connection was lost. The list of people shows whether they were enrolled");
  } finally {
    clearInterval(timer);
    signal.removeEventListener("abort", cancel);
  }
}

// With `speaker`, this adds to someone who is in the bank.
export function openEnrolment({ rooms }, speaker, onChange) {
  const name = el("input", { required: true, maxLength: 128, value: speaker ?? "", readOnly: Boolean(speaker) });
  const [consent, replace, result] = [el("input", { maxLength: 1000 }), el("input", { type: "checkbox" }), status()];
  const finish = (enrolment) => {
    showEnrolment(result, enrolment);
    replace.checked = false;
    if (enrolment.state === "enrolled") result.append(button("Try a voice", () => (box.close(), openTrial())));
    onChange();
  };
  const upload = async (body, source, force) => {
    fill(result, el("p", {}, "Listening to it…"));
    const query = { name: source, force, replace: replace.checked, consent_note: consent.value };
    try {
      finish(await api("POST", path`speakers/${name.value}/clips`, { query, body }));
    } catch (error) {
      complain(result, error);
      if (OVERRULABLE.includes(error.cause)) result.append(button("It is this person alone: add it anyway", () => upload(body, source, true)));
    }
  };
  const prompt = "Speak as you usually do, about anything, until the bar is full.";
  const { controls, run } = sources(result, ENROL_S, prompt, () => name.reportValidity(), upload);
  for (const room of rooms.slice(0, 20)) {
    const listen = async () => {
      const listening = new AbortController();
      box.addEventListener("close", () => listening.abort());
      const command = { speaker: name.value, replace: replace.checked, consent_note: consent.value || null };
      finish(await fromRoom(room, command, result, listening.signal).finally(() => listening.abort()));
    };
    controls.append(button(`Listen in ${room.stream}`, () => run(listen)));
  }
  const box = dialog(
    speaker ? "Add speech" : "Add someone",
    field("Name", name),
    speaker ? el("label.check", {}, replace, "Start over, in place of their stored speech") : field("How they agreed to this (optional)", consent),
    el("p.faint", {}, "About 20 s of speech is best, from where they will usually speak. The bank keeps it."),
    controls,
    result,
  );
}

export function openTrial() {
  const result = status();
  const identify = async (body, name) => {
    fill(result, el("p", {}, "Listening to it…"));
    const found = await api("POST", "identify", { query: { name }, body });
    fill(result, el(`p.who.${found.speaker ? "good" : ""}`, {}, whoSpeaks(found)), el("p.faint", {}, whyUnknown(found)));
  };
  const { controls } = sources(result, TRY_S, "Say a sentence or two.", () => true, identify);
  dialog("Try a voice", el("p.faint", {}, "Nothing is stored."), controls, result);
}
