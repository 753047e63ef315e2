// Who is in the bank, and all that can be done with them.

import { api, download, path } from "./api.js";
import { button, complain, confirmThen, day, dialog, el, field, fill, form, status, when } from "./dom.js";
import { openEnrolment, openTrial } from "./enrol.js";

const SHOWN = 60;

function openClips({ id }, admin, onChange) {
  const [list, result] = [el("ul.rows"), status()];
  const remove = (clip) => {
    const act = () => api("DELETE", path`speakers/${id}/clips/${clip.id}`).then(onChange).then(refresh);
    confirmThen("Delete this clip?", "The voiceprint is made again from the rest.", "Delete it", act);
  };
  const row = (clip) => {
    const facts = [`${clip.speech_s.toFixed(1)} s`, clip.quality, clip.source].filter(Boolean).join(", ");
    return el("li", {}, el("span.faint", {}, when(clip.added)), el("span", {}, facts), admin && button("Delete", () => remove(clip), "quiet"));
  };
  const refresh = () => api("GET", path`speakers/${id}/clips`).then((clips) => fill(list, clips.map(row)), (error) => complain(result, error));
  dialog(`Clips of ${id}`, list, result);
  refresh();
}

function openDetails(speaker, onChange) {
  const inputs = {
    consent_date: ["When they agreed", { type: "date" }],
    consent_note: ["How they agreed", { maxLength: 1000 }],
    retention_days: ["Forget them after so many days unheard", { type: "number", min: 1, max: 36500 }],
    person: ["Their entity in Home Assistant", { placeholder: "person.alice" }],
  };
  const controls = Object.entries(inputs).map(([key, [, properties]]) => el("input", { ...properties, name: key, value: speaker[key] ?? "" }));
  const [name, result] = [el("input", { required: true, maxLength: 128, value: speaker.id }), status()];
  const save = async () => {
    const changed = controls.filter((each) => each.value !== String(speaker[each.name] ?? ""));
    const body = Object.fromEntries(changed.map((each) => [each.name, each.type === "number" ? Number(each.value) : each.value]));
    if (changed.length) await api("PATCH", path`speakers/${speaker.id}`, { body: { consent_date: speaker.consent_date, ...body } });
    if (name.value !== speaker.id) await api("POST", path`speakers/${speaker.id}/rename`, { body: { to: name.value } });
    box.close();
  };
  const submit = () => save().catch((error) => complain(result, error)).then(onChange);
  const fields = controls.map((each) => field(inputs[each.name][0], each));
  const box = dialog("Edit", form(submit, field("Name", name), ...fields, el("button.main", {}, "Save")), result);
}

function forget({ id }, onChange) {
  const optOut = el("input", { type: "checkbox" });
  const act = () => api("DELETE", path`speakers/${id}`, { query: { opt_out: optOut.checked } }).then(onChange);
  const text = "Their speech, voiceprint and history are deleted. This cannot be undone.";
  confirmThen(`Forget ${id}?`, text, "Forget them", act, el("label.check", {}, optOut, "They have opted out: refuse to enrol them again"));
}

function card(speaker, abilities, refresh) {
  const isEnrolling = speaker.state === "enrolling";
  const tag = isEnrolling ? el("span.tag.fair", {}, "enrolling") : speaker.quality && el(`span.tag.${speaker.quality}`, {}, `${speaker.quality} quality`);
  const facts = [
    `${speaker.speech_s.toFixed(0)} s of speech`,
    speaker.groups.length && `in ${speaker.groups.join(", ")}`,
    speaker.last_recognised ? `last recognised ${day(speaker.last_recognised)}` : "not recognised yet",
    speaker.expires && `expires ${day(speaker.expires)}`,
  ];
  const actions = [
    abilities.admin && button("Add speech", () => openEnrolment(abilities, speaker.id, refresh)),
    button("Clips", () => openClips(speaker, abilities.admin, refresh)),
    abilities.admin && [button("Edit", () => openDetails(speaker, refresh)), button("Forget", () => forget(speaker, refresh), "bad")],
  ];
  return el(
    "section.card",
    { ariaLabel: speaker.id },
    el("div.spread", {}, el("h3", {}, speaker.id), tag),
    isEnrolling && el("progress", { value: speaker.progress, ariaLabel: "Enrolment" }),
    el("p.faint", {}, facts.filter(Boolean).join(" · ")),
    el("div.bar", {}, ...actions),
  );
}

export function showPeople(main, abilities, signal) {
  const search = el("input", { type: "search", placeholder: "Find a name", ariaLabel: "Find a name", oninput: () => draw() });
  const [list, result] = [el("div.cards"), status()];
  let speakers = [];
  const draw = () => {
    const found = speakers.filter((each) => each.id.toLowerCase().includes(search.value.toLowerCase()));
    const firstStep = abilities.admin ? "Press “Add someone” to begin." : "Sign in with the admin's token to add someone.";
    search.hidden = speakers.length < 10 && !search.value;
    fill(list, found.slice(0, SHOWN).map((each) => card(each, abilities, refresh)));
    fill(result, !speakers.length && el("p", {}, `Nobody is enrolled. ${firstStep}`), found.length > SHOWN && el("p.faint", {}, `The first ${SHOWN} of ${found.length} are shown.`));
  };
  const refresh = () => api("GET", "speakers", { signal }).then((found) => ((speakers = found), draw()), (error) => complain(result, error));
  const backup = () => download("backup", "speakerd-bank.sqlite").catch((error) => complain(result, error));
  const actions = [
    abilities.admin && button("Add someone", () => openEnrolment(abilities, null, refresh), "main"),
    button("Try a voice", openTrial),
    abilities.admin && !abilities.group && button("Download a backup", backup),
  ];
  search.hidden = true;
  fill(main, el("div.bar.top", {}, el("h2", {}, "People"), search, ...actions), result, list);
  refresh();
}
