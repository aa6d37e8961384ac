// One question to what-if, and its answer.

import { whatIf } from "../api.js";
import { meters } from "../charts.js";
import { h, redraw } from "../dom.js";
import { count, number, sentence } from "../format.js";
import { badge, empty, moves, note, notice } from "../parts.js";

const MOST_ROWS = 50;
const MOST_CLUSTERS = 40;

export class Prediction {
  #busy = false;
  #answer = null;
  #problem = null;

  async ask(change) {
    if (this.#busy) return;
    this.#busy = true;
    redraw();
    try {
      [this.#answer, this.#problem] = [await whatIf(change), null];
    } catch (error) {
      [this.#answer, this.#problem] = [null, error.message];
    }
    this.#busy = false;
    redraw();
  }

  button(text, change) {
    return h("button.button.primary", { onclick: () => this.ask(change()), "aria-busy": String(this.#busy) }, text);
  }

  /** Null before the first answer. */
  view(whenNothingChanges) {
    if (this.#problem) return notice("bad", h("span.lines", this.#problem));
    if (!this.#answer) return null;
    const { placements, quotas, warnings = [] } = this.#answer;
    const short = placements.filter((placement) => placement.satisfied === false);
    const shown = [...short, ...placements.filter((placement) => placement.satisfied !== false)].slice(0, MOST_ROWS);
    const outcome = `${count(placements.length, "placement")} would change${short.length ? `, and ${number(short.length)} would be unsatisfied` : ""}.`;
    return h(
      "div.prediction",
      warnings.map((warning) => notice("warn", warning)),
      placements.length ? [notice(short.length ? "warn" : "good", outcome), h("ul.feed", shown.map(placementRow))] : empty(whenNothingChanges),
      placements.length > shown.length && note(`and ${number(placements.length - shown.length)} more`),
      quotas.slice(0, MOST_ROWS).map(quotaRow),
    );
  }
}

function placementRow({ namespace, name, gains, loses, satisfied, reason, message }) {
  return h(
    "li",
    h("div.line", h("b", h("span.scope", `${namespace}/`), name), satisfied ? badge("good", "Satisfied") : badge("warn", reason)),
    moves({ gains, loses }, MOST_CLUSTERS),
    !satisfied && message && h("p.faint", sentence(message)),
  );
}

function quotaRow({ kind, namespace, name, hard, used }) {
  return h("div.body.quota.spread", h("h3", `${kind} ${namespace ? `${namespace}/` : ""}${name} afterwards`), meters(used ?? {}, hard ?? {}));
}
