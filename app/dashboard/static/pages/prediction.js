// One question to what-if, and its answer.

import { whatIf } from "../api.js";
import { meters } from "../charts.js";
import { h, redraw } from "../dom.js";
import { count, number, words } from "../format.js";
import { badge, empty, moves, note, notice } from "../parts.js";
import { selectedOf } from "./placements.js";

const MOST_ROWS = 50;
const MOST_CLUSTERS = 40;

export class Prediction {
  #busy = false;
  #answer = null;
  #problem = null;

  /** `change()` gives the question, or a promise of it. */
  async ask(change) {
    if (this.#busy) return;
    this.#busy = true;
    redraw();
    try {
      [this.#answer, this.#problem] = [await whatIf(await change()), null];
    } catch (error) {
      [this.#answer, this.#problem] = [null, error.message];
    }
    this.#busy = false;
    redraw();
  }

  button(text, change) {
    return h("button.button.primary", { onclick: () => this.ask(change), "aria-busy": String(this.#busy) }, text);
  }

  /** Null before the first answer. */
  view(whenNothingChanges) {
    if (this.#problem) return notice("bad", h("span.lines", this.#problem));
    if (!this.#answer) return null;
    const { placements, quotas, warnings } = this.#answer;
    const short = placements.filter(isShort);
    const shown = [...short, ...placements.filter((placement) => !isShort(placement))].slice(0, MOST_ROWS);
    const outcome = `${count(placements.length, "placement")} would change${short.length ? `, and ${number(short.length)} would be unsatisfied` : ""}.`;
    return h(
      "div.prediction",
      warnings.map((warning) => notice("warn", warning)),
      placements.length
        ? [notice(short.length ? "warn" : "good", outcome), h("ul.feed", shown.map(placementRow))]
        : empty(whenNothingChanges),
      placements.length > shown.length && note(`and ${number(placements.length - shown.length)} more`),
      quotas
        .filter((quota) => Object.keys(quota.hard).length)
        .slice(0, MOST_ROWS)
        .map(quotaRow),
    );
  }
}

const isShort = ({ satisfied, reason }) => !satisfied && reason !== "Deleted" && reason !== "NotScheduled";

function placementRow(placement) {
  const { namespace, name, gains, loses, satisfied, reason, message, misconfigured } = placement;
  const verdict = satisfied ? badge("good", "Satisfied") : badge(isShort(placement) ? "warn" : "out", words(reason));
  return h(
    "li",
    h(
      "div.line",
      h(
        "span",
        h("b", h("span.scope", `${namespace}/`), name),
        h("span.faint", ` · ${selectedOf(placement)} selected`),
      ),
      misconfigured ? badge("bad", "Misconfigured") : verdict,
    ),
    moves({ gains, loses }, MOST_CLUSTERS),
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
