// Signing in and out. The session is a cookie that scripts cannot read, and no token is kept here.

import { call } from "./api.js";
import { h, redraw } from "./dom.js";
import { sentence } from "./format.js";
import { notice } from "./parts.js";

const RETRY_MS = 3_000;

export const session = { caller: null, problem: null };

function become(caller, problem = null) {
  Object.assign(session, { caller, problem });
  window.dispatchEvent(new Event("session"));
}

async function whoAmI() {
  const { data } = await call("session");
  return data.signedIn ? data : null;
}

/** Takes up the sign-in link in the URL, or else the session that the browser has. */
export async function resume() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  let problem = null;
  if (code) {
    history.replaceState(null, "", "#/");
    await call("session", { method: "POST", body: { code } }).catch((error) => (problem = sentence(error.message)));
  }
  try {
    const caller = await whoAmI();
    become(caller, caller ? null : problem);
  } catch (error) {
    // A wall screen that starts before the hub does must come up by itself.
    if (error.isAway) setTimeout(resume, RETRY_MS);
    become(null, sentence(error.message));
  }
}

export function expire() {
  become(null, "The session has ended. Sign in again.");
}

export async function signOut() {
  try {
    await call("session", { method: "DELETE" });
    // Loading the page again forgets all that was shown or typed.
    location.reload();
  } catch (error) {
    session.problem = `You are still signed in. ${sentence(error.message)}`;
    redraw();
  }
}

async function submit(event) {
  event.preventDefault();
  try {
    await call("session", { method: "POST", body: { token: event.target.elements.token.value.trim() } });
    const caller = await whoAmI();
    become(caller, caller ? null : "The browser did not keep the session's cookie.");
  } catch (error) {
    become(null, sentence(error.message));
  }
}

export function signInPage() {
  return h(
    "main.sign-in",
    h(
      "form.card",
      { onsubmit: submit },
      h("img", { src: "static/icon.svg", alt: "" }),
      h("h1", "Sign in to Berth"),
      session.problem && notice("bad", session.problem),
      h("p", "Get a one-time link from a terminal:"),
      h("code.command", "berth dashboard"),
      h("label", { for: "token" }, "Or paste a token"),
      h("input", { id: "token", type: "password", required: true, autocomplete: "off", autofocus: true }),
      h("button.button.primary", "Sign in"),
      h("p.faint", "The dashboard only reads, and shows what the token may see."),
    ),
  );
}
