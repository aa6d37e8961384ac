// The small pieces that the pages are made of.

import { h } from "./dom.js";
import { duration, number, sentence, shortKey } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./route.js";

/** Each state's tone, in the order in which states are shown. */
export const HEALTH = { available: "good", unavailable: "warn", unreachable: "bad", pending: "idle" };
export const STATES = {
  satisfied: "good",
  unsatisfied: "warn",
  misconfigured: "bad",
  pending: "idle",
  paused: "paused",
};

export const badge = (tone, text) => h("span.badge", { class: tone }, icon(tone), text);
export const healthBadge = (health) => badge(HEALTH[health], sentence(health));
export const stateBadge = (state) => badge(STATES[state], sentence(state));
export const none = (text = "None") => h("span.faint", text);
export const note = (...text) => h("p.note", text);

export const clusterLink = (name) => h("a.name", { href: href(`clusters/${name}`) }, name);
export const setLink = (name) => h("a.name", { href: href(`sets/${name}`) }, name);
export const namespaceLink = (namespace) => h("a.name", { href: href("placements", { namespace }) }, namespace);
export const namespaceChip = (namespace) => h("a.chip", { href: href("placements", { namespace }) }, namespace);

export function placementLink({ namespace, name }) {
  return h("a.name", { href: href(`placements/${namespace}/${name}`) }, h("span.scope", `${namespace}/`), name);
}

export function heading(title, { parent, status, about, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div",
      parent && h("a.parent", { href: href(parent.path) }, `← ${parent.title}`),
      h("div.title", h("h1", { tabindex: -1 }, title), status),
      about && h("p.about", about),
    ),
    actions,
  );
}

export function card(title, aside, ...content) {
  return h("section.card", { key: title }, h("header", h("h2", title), aside && h("div.aside", aside)), content);
}

export function notice(tone, ...content) {
  return h("div.notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, icon(tone), h("div", content));
}

/** What stands in for a list with nothing in it: the command that would fill it. */
export function empty(text, command) {
  return h("div.empty", h("p", text), command && h("code.command", command));
}

export function ago(time) {
  const date = new Date(time);
  const age = Date.now() - date;
  return h(
    "time",
    { datetime: time, title: date.toLocaleString() },
    age < 10_000 ? "just now" : `${duration(age)} ago`,
  );
}

/** The first items, and how many of `total` are left out. */
export function chips(items, total = items.length) {
  return h("span.chips", items, total > items.length && h("span.more", `+${number(total - items.length)} more`));
}

export function labelChip(key, value) {
  const link = href("clusters", { search: `${key}=${value}` });
  return h("a.chip", { href: link, title: `${key}=${value}` }, h("span.scope", `${shortKey(key)}=`), value);
}

export function taintChip({ key, value, effect }) {
  return h("span.chip.warn", { title: `Taint ${key}:${effect}` }, icon("out"), shortKey(key), value && `=${value}`);
}

/** The clusters that a placement gains and loses. The counts are whole, and the lists may be cut short. */
export function moves({ gains, loses, gained = gains.length, lost = loses.length }, most = 4) {
  const side = (names, total, tone, sign, verb) => {
    const shown = names.slice(0, most);
    return [
      shown.map((name) =>
        h("a.chip", { class: tone, href: href(`clusters/${name}`), "aria-label": `${verb} ${name}` }, sign, name),
      ),
      total > shown.length && h("span.more", `${sign}${number(total - shown.length)}${shown.length ? " more" : ""}`),
    ];
  };
  return h("span.chips", side(gains, gained, "good", "+ ", "gains"), side(loses, lost, "bad", "− ", "loses"));
}

/** Pairs of a term and its value. Pairs that are false are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(Boolean).map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );
}

export function figure(title, value, detail, link) {
  return h(
    link ? "a.figure" : "div.figure",
    { key: title, href: link },
    h("span.label", title),
    h("strong", value),
    h("span.detail", detail),
  );
}

/** Links of which one is current. Each choice is `[text, href, isCurrent]`. */
export function switcher(label, choices) {
  const links = choices.map(([text, link, current], key) =>
    h("a", { key, href: link, "aria-current": current && "true" }, text),
  );
  return h("nav.switcher", { "aria-label": label }, links);
}
