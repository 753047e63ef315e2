// Builds elements. Text only ever becomes text nodes, so no name can be read as markup.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const field = (label, control) => el("label", {}, label, control);
export const button = (text, onclick, style = "") => el(`button.${style}`, { type: "button", onclick }, text);
export const status = () => el("div", { role: "status" });
export const complain = (where, error) => fill(where, el("p.bad", {}, sentence(error.message.replace(/^.* was not enrolled: /, "nothing was stored: "))));

export function sentence(text) {
  return text[0].toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}

export function form(onsubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit();
  };
  return el("form", { onsubmit: submit }, ...children);
}

// Opens a modal dialog, which is removed when it closes.
export function dialog(title, ...children) {
  const close = button("Close", () => box.close(), "quiet");
  const box = el("dialog", { ariaLabel: title }, el("div.spread", {}, el("h2", {}, title), close), ...children);
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
  box.querySelector("input")?.focus();
  return box;
}

// Asks first, and shows what went wrong if `act` fails.
export function confirmThen(title, text, verb, act, ...more) {
  const result = status();
  const go = () => act().then(() => box.close(), (error) => complain(result, error));
  const box = dialog(title, el("p", {}, text), ...more, el("div.bar", {}, button(verb, go, "bad")), result);
}

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const day = (time) => new Date(time).toLocaleDateString([], { dateStyle: "medium" });
