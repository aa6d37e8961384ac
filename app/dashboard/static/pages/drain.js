// What `berth drain` would move. It asks what that command asks, so it warns exactly when the command would stop.

import { call, whatIf, withQuery } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { command, notice } from "../parts.js";
import { prediction } from "./prediction.js";

const DRAIN = { key: "berth.dev/drain", effect: "NoSelect" };
const PAGE_SIZE = 200;

const keyOf = ({ namespace, name }) => `${namespace}/${name}`;
const isMove = ({ gains, loses, replicas = {}, leaving }) =>
  gains.length || loses.length || Object.keys(replicas).length || leaving;

async function drained(name) {
  const { data } = await call(`managedclusters/${name}`, { root: "apis/cluster.open-cluster-management.io/v1" });
  const taints = [...(data.spec.taints ?? []).filter((taint) => taint.key !== DRAIN.key), DRAIN];
  // An apply takes the status of an external cluster, and warns about that of any other.
  const status = data.metadata.annotations?.["berth.dev/health"] === "external" ? data.status : undefined;
  return { ...data, status, spec: { ...data.spec, taints } };
}

/** What-if leaves out a placement that is leaving the cluster already, since it would not change. */
async function leavingAlready(cluster) {
  const found = [];
  for (let offset = 0, total = 1; offset < total; offset += PAGE_SIZE) {
    const query = { cluster, mark: "moving", sort: "name", limit: PAGE_SIZE, offset };
    const { data } = await call(withQuery("overview/placements", query));
    found.push(...data.items.filter((each) => each.here.leaving).map(keyOf));
    total = data.total;
  }
  return new Set(found).size;
}

export async function simulateDrain(name) {
  const [answer, underWay] = await Promise.all([predictMoves(name), leavingAlready(name)]);
  return { ...answer, underWay };
}

/** Where each move would end. `held` is the pending move that a guard would make of it first. */
async function predictMoves(name) {
  const apply = [await drained(name)];
  const [first, pending] = await Promise.all([whatIf({ apply }), call("moves")]);
  const held = new Map([
    ...pending.data.items.filter((move) => move.loses.includes(name)).map((move) => [keyOf(move), move]),
    ...first.placements.filter((each) => each.pendingMove).map((each) => [keyOf(each), each.pendingMove]),
  ]);
  if (!held.size) return { ...first, placements: first.placements.filter(isMove) };
  // Without the guards, moves that are pending for other reasons go ahead too. They are no part of the drain.
  const own = new Set([...held.keys(), ...first.placements.filter(isMove).map(keyOf)]);
  const end = await whatIf({ apply, unguarded: true });
  const placements = end.placements.filter((each) => own.has(keyOf(each)) && isMove(each));
  return { ...end, placements: placements.map((each) => ({ ...each, held: held.get(keyOf(each)) })) };
}

export function drainPreview(name, answer) {
  const { placements, underWay } = answer;
  const harmed = placements.filter((each) => each.leftShort).length;
  const needsApproval = placements.some((each) => each.held?.causes.length);
  const verdict = notice(
    harmed ? "warn" : "good",
    h(
      "p",
      placements.length ? `${count(placements.length, "placement")} would move, and ` : "No placement would move, and ",
      harmed ? `${number(harmed)} would be left short, so the drain would stop.` : "none would be left short.",
    ),
    underWay > 0 && h("p", `The drain would wait for ${count(underWay, "placement")} that began to leave earlier.`),
    !harmed && command(`berth drain cluster ${name}${needsApproval ? " --approve" : ""}`),
  );
  return prediction(answer, (each) => each.leftShort, verdict);
}
