// Signs in, and shows the view that the address names.

import { api, token } from "./api.js";
import { complain, el, field, fill, form, status } from "./dom.js";
import { showHealth } from "./health.js";
import { showHistory } from "./history.js";
import { showLive } from "./live.js";
import { showPeople } from "./people.js";

const VIEWS = { live: showLive, people: showPeople, history: showHistory, health: showHealth };
const [main, nav, signOut] = ["main", "nav", "#sign-out"].map((each) => document.querySelector(each));
let view = new AbortController();

function leaveView(isSignedIn) {
  view.abort();
  view = new AbortController();
  nav.hidden = !isSignedIn;
  signOut.hidden = !isSignedIn || !token.get();
}

function showSignIn() {
  leaveView(false);
  document.querySelectorAll("dialog").forEach((each) => each.close());
  const secret = el("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password" });
  const [remember, result] = [el("input", { type: "checkbox" }), status()];
  if (token.get()) complain(result, new Error("the daemon does not know that token"));
  token.clear();
  const signIn = () => {
    token.set(secret.value.trim(), remember.checked);
    route();
  };
  const help = "Give http_admin_token from the daemon's settings, or http_token to look without changing anything.";
  const fields = [field("Token", secret), el("label.check", {}, remember, "Remember it on this device")];
  fill(main, el("div.card.narrow", {}, el("h2", {}, "Sign in"), el("p", {}, help), form(signIn, ...fields, el("button.main", {}, "Sign in")), result));
  secret.focus();
}

async function route() {
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length), false);
    history.replaceState(null, "", "#live");
  }
  const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "live";
  leaveView(!nav.hidden);
  const { signal } = view;
  try {
    const abilities = await api("GET", "abilities", { signal });
    leaveView(true);
    for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    VIEWS[name](main, abilities, view.signal);
  } catch (error) {
    if (error.cause === "offline") setTimeout(() => signal.aborted || route(), 2000);
  }
}

signOut.onclick = () => {
  token.clear();
  showSignIn();
};
addEventListener("unauthorized", showSignIn);
addEventListener("hashchange", route);
route();
