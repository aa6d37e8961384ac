// Moves that are not over: held by a guard, paced by spec.disruption, or due to bring a placement back in balance.

import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { ago, badge, card, command, empty, heading, moves, placementLink } from "../parts.js";
import { href } from "../route.js";
import { pager } from "../table.js";

const PAGE_SIZE = 10;
const CAUSES = {
  MaxRemovals: "more is being removed than its maxRemovals allows",
  MinRemaining: "this placement would keep less than its minRemaining",
};

export const title = () => "Moves";

export function sources({ query }) {
  const marked = (mark) =>
    withQuery("overview/placements", { mark, sort: "name", limit: PAGE_SIZE, offset: query[mark] });
  return { pendingMove: marked("pendingMove"), moving: marked("moving"), offBalance: marked("offBalance") };
}

export function view(data) {
  const list = (mark, name, body, whenEmpty, ...first) => {
    const row = (each) =>
      h("li", { key: `${each.namespace}/${each.name}` }, h("div.line", placementLink(each)), body(each));
    const { total, items } = data[mark];
    return card(
      name,
      total > 0 && count(total, "placement"),
      total ? [first, h("ul.feed", items.map(row)), pager(data[mark], mark)] : empty(whenEmpty),
    );
  };
  return [
    heading("Moves", { about: "What is about to leave a cluster, and what it waits for." }),
    list(
      "pendingMove",
      "Pending under a guard",
      pendingMove,
      "No guard holds a move back.",
      data.alerts.guards.map(approveAll),
    ),
    h(
      "div.columns",
      list("moving", "Leaving", leaving, "No placement is waiting to leave a cluster."),
      list("offBalance", "Off balance", offBalance, "Every placement is where it prefers to be."),
    ),
  ];
}

function approveAll({ name, needApproval, revision }) {
  return h(
    "div.body",
    { key: name },
    h(
      "p",
      `Nothing has moved yet. If this is a slip, undo it from the `,
      h("a", { href: href("journal") }, "journal"),
      `. An admin or an operator can let through all that the guard ${name} holds, of which ${number(needApproval)} ${needApproval === 1 ? "needs" : "need"} approval:`,
    ),
    command(`berth approve guard ${name} --resource-version ${revision}`),
  );
}

export function pendingMove({ namespace, name, pendingMove: move }) {
  const { guard, causes, since, revision } = move;
  const why = causes.length
    ? `The guard ${guard} holds it, because ${causes.map((cause) => CAUSES[cause] ?? cause).join(", and ")}.`
    : `It goes ahead by itself after the delay of the guard ${guard}.`;
  const key = `${namespace}/${name}`;
  return [
    h(
      "div.detail",
      causes.length ? badge("bad", "Needs approval") : badge("idle", "Delayed"),
      moves(move, 6, { key, rest: `berth explain placement ${name} -n ${namespace} --all` }),
      ago(since),
    ),
    h("p.faint", why),
    causes.length > 0 && command(`berth approve placement ${name} -n ${namespace} --resource-version ${revision}`),
  ];
}

export function leaving({ namespace, name, leaving, leavingCount, marks }) {
  const rest = `berth describe placement ${name} -n ${namespace}`;
  return [
    moves({ gains: [], loses: leaving, lost: leavingCount }, 6, { key: `leaving ${namespace}/${name}`, rest }),
    h("p.faint", `${marks.moving}.`),
  ];
}

export function offBalance({ namespace, name, marks }) {
  return [
    h("p.faint", `${marks.offBalance}. To see whether it could do better now:`),
    command(`berth rebalance placement ${name} -n ${namespace} --dry-run`),
  ];
}
