// One entry of the journal: its diff, and the moves that it caused.

import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { ago, card, command, empty, firstOf, heading, moves, note, placementLink } from "../parts.js";
import { pagerBar } from "../table.js";
import { objectTitle, verbOf } from "./journal.js";

const MOST_OBJECTS = 10;
const MOST_LINES = 30;
const MOST_MOVES = 20;
const PERIOD_MS = 15_000;

export const title = ({ parts }) => `Change #${parts[1]}`;

export function sources({ parts: [, id], query }) {
  return { change: { path: withQuery(`changes/${id}`, { continue: query.continue }), every: PERIOD_MS } };
}

export function view({ change }, route) {
  const { actor, time, objects } = change;
  const turns = [
    ["First", route.query.continue && {}],
    ["Next", change.continue && { continue: change.continue }],
  ];
  const isPaged = turns.some(([, changes]) => changes);
  return [
    heading(title(route), { parent: { path: "journal", title: "Journal" }, about: [`By ${actor}, `, ago(time)] }),
    h(
      "div.columns",
      card(
        "What it changed",
        [count(objects.length, "object"), isPaged && " on this page"],
        firstOf("objects", objects, MOST_OBJECTS, (shown) => h("ul.feed", shown.map(diff))),
        isPaged && pagerBar("It has more objects", turns),
      ),
      h("div.stack", objects.every((each) => each.action === "approve") ? approval() : consequences(change)),
    ),
  ];
}

function approval() {
  const text = "The moves that it let through belong to the change that began them. To take them back, undo that one.";
  return card("What it moved", null, note(text));
}

function consequences(change) {
  const about = h("p.faint", "This reverts the change and returns what it moved. Add --dry-run to look first.");
  return [
    card("Undo", null, h("div.body", about, command(`berth undo ${change.id}`))),
    card("What it moved", change.moves.length > 0 && count(change.moves.length, "move"), moved(change)),
  ];
}

function moved({ id, moves: all, moreMoves }) {
  const row = (move, index) => {
    const replicas = Object.entries(move.replicas ?? {});
    const text = (shown) => shown.map(([cluster, [from, to]]) => `${cluster} ${from} → ${to}`).join(", ");
    return h(
      "li",
      placementLink(move),
      moves(move, 8, { key: `move ${index}`, rest: `berth changes ${id}` }),
      replicas.length > 0 &&
        firstOf(`replicas ${index}`, replicas, 8, (shown) => h("p.faint", `Replicas: ${text(shown)}`)),
    );
  };
  if (!all.length) return empty("It has moved nothing so far. A move that a guard holds back is listed once made.");
  return [
    firstOf("moves", all, MOST_MOVES, (shown) => h("ul.feed", shown.map(row))),
    moreMoves && note("It caused more moves than these. Each placement's history has its own."),
  ];
}

function diff(object) {
  const [before, after] = [object.before, object.patch].map((patch) => new Map(leaves(patch ?? {})));
  const lines = [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => before.get(path) !== after.get(path))
    .flatMap((path) => [
      before.has(path) && h("del.bad", `− ${path}: ${before.get(path)}`),
      after.has(path) && h("ins.good", `+ ${path}: ${after.get(path)}`),
    ])
    .filter(Boolean);
  const key = objectTitle(object);
  return h(
    "li",
    { key },
    h("div", h("span.faint", `${verbOf(object)} `), h("b", key)),
    firstOf(key, lines, MOST_LINES, (shown) => h("div.diff", shown)),
  );
}

/** Each value of a merge patch with its path. A null stands for a field that is absent. */
function leaves(value, path = "") {
  if (value === null) return [];
  if (Array.isArray(value) && value.length) return value.flatMap((each, index) => leaves(each, `${path}[${index}]`));
  if (typeof value !== "object" || (path && !Object.keys(value).length)) return [[path, JSON.stringify(value)]];
  return Object.entries(value).flatMap(([key, each]) => leaves(each, path ? `${path}.${key}` : key));
}
