// The answer of what-if.

import { meters } from "../charts.js";
import { h } from "../dom.js";
import { count, number, words } from "../format.js";
import { badge, empty, firstOf, moves, notice } from "../parts.js";
import { resized } from "./history.js";
import { selectedOf } from "./placements.js";

const MOST_ROWS = 20;

export const isShort = ({ satisfied, reason }) => !satisfied && reason !== "Deleted" && reason !== "NotScheduled";

/** `verdict` heads the list, and the placements that are `harmed` come first in it. */
export function prediction({ placements, quotas }, harmed, verdict) {
  const ordered = [...placements.filter(harmed), ...placements.filter((placement) => !harmed(placement))];
  const limited = quotas.filter((quota) => Object.keys(quota.hard).length);
  return h(
    "div.prediction",
    verdict,
    firstOf("placements", ordered, MOST_ROWS, (shown) => h("ul.feed", shown.map(placementRow))),
    firstOf("quotas", limited, MOST_ROWS, (shown) => shown.map(quotaRow)),
  );
}

export function outcome(placements) {
  if (!placements.length) return empty("No decision would change.");
  const short = placements.filter(isShort).length;
  const unsatisfied = short ? `, and ${number(short)} would be unsatisfied` : "";
  return notice(short ? "warn" : "good", `${count(placements.length, "placement")} would change${unsatisfied}.`);
}

const guardWould = ({ guard, causes }) => `The guard ${guard} would ${causes.length ? "ask for approval of" : "delay"}`;

function placementRow(placement) {
  const { namespace, name, gains, loses, satisfied, reason, message, misconfigured, pendingMove, held, leaving } =
    placement;
  const verdict = satisfied ? badge("good", "Satisfied") : badge(isShort(placement) ? "warn" : "out", words(reason));
  const key = `${namespace}/${name}`;
  return h(
    "li",
    { key },
    h(
      "div.line",
      h(
        "span",
        h("b", h("span.scope", `${namespace}/`), name),
        h("span.faint", ` · ${selectedOf({ ...placement, leavingCount: leaving?.length })} selected`),
      ),
      misconfigured ? badge("bad", "Misconfigured") : verdict,
    ),
    moves({ gains, loses }, 12, { key }),
    resized(key, placement.replicas, 12),
    held && h("p.faint", `${guardWould(held)} this.`),
    pendingMove &&
      h("div.detail", h("span.faint", guardWould(pendingMove)), moves(pendingMove, 12, { key: `pending ${key}` })),
    leaving &&
      h(
        "div.detail",
        h("span.faint", "Once the rest are available:"),
        moves({ gains: [], loses: leaving }, 12, { key: `leaving ${key}` }),
      ),
    (misconfigured || !satisfied) && h("p.faint", misconfigured ?? message),
  );
}

function quotaRow({ kind, namespace, name, hard, used }) {
  return h(
    "div.body.quota.spread",
    h("h3", `${kind} ${namespace ? `${namespace}/` : ""}${name} afterwards`),
    meters(used, hard),
  );
}
