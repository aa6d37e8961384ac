import { call, withQuery } from "../api.js";
import { capacity } from "../charts.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import {
  ago,
  badge,
  card,
  chips,
  empty,
  facts,
  heading,
  healthBadge,
  labelChip,
  none,
  note,
  notice,
  setLink,
  taintChip,
} from "../parts.js";
import { placementTable } from "./placements.js";
import { Prediction } from "./prediction.js";

const DRAIN = { key: "berth.dev/drain", effect: "NoSelect" };

let drain;

export const title = ({ parts }) => parts[1];
export const reset = () => (drain = new Prediction());

export function sources({ parts: [, name], query: { sort, offset } }) {
  return {
    cluster: `overview/clusters/${name}`,
    placements: withQuery("overview/placements", { cluster: name, sort, offset, limit: 15 }),
  };
}

export function view({ cluster, placements }, route) {
  const { name } = cluster;
  const room = capacity(cluster);
  return [
    heading(name, {
      parent: { path: "clusters", title: "Clusters" },
      status: [healthBadge(cluster.health), cluster.terminating && badge("idle", "Being deleted")],
    }),
    cluster.health === "pending" &&
      notice(
        "idle",
        "No placement can select this cluster until it is accepted: ",
        h("code", `berth accept --clusters ${name}`),
      ),
    cluster.message && notice("warn", cluster.message),
    h(
      "div.columns.wide-first",
      h(
        "div.stack",
        card(
          "Reserved of allocatable",
          null,
          room
            ? h("div.body.spread", room)
            : empty("The cluster reports no resources.", `berth agent --cluster ${name} --cluster-kubeconfig FILE`),
        ),
        card(
          "Placements here",
          count(placements.total, "placement"),
          placementTable(placements, route, empty("No placement has selected this cluster.")),
        ),
        card(
          "What if this cluster were drained?",
          drain.button("Simulate a drain", () => drained(name)),
          note("See which placements would move where. Those that tolerate the drain stay. Nothing is changed."),
          drain.view("No placement would move."),
        ),
      ),
      h("div.stack", details(cluster), pairs("Claims", cluster.claims), pairs("Annotations", cluster.annotations)),
    ),
  ];
}

/** The change that `berth drain` makes. */
async function drained(name) {
  const { data } = await call(`managedclusters/${name}`, { root: "apis/cluster.open-cluster-management.io/v1" });
  const taints = [...(data.spec.taints ?? []).filter((taint) => taint.key !== DRAIN.key), DRAIN];
  // An apply takes the status of an external cluster, and warns about that of any other.
  const status = data.metadata.annotations?.["berth.dev/health"] === "external" ? data.status : undefined;
  return { apply: [{ ...data, status, spec: { ...data.spec, taints } }] };
}

function details({ clusterSets, labels, taints, version, urls, created }) {
  const taint = (each) =>
    h("div", taintChip(each), h("span.faint", ` ${each.effect}`, each.timeAdded && [", ", ago(each.timeAdded)]));
  return card(
    "Details",
    null,
    facts([
      ["Cluster sets", clusterSets.length ? h("span.list", clusterSets.map(setLink)) : none()],
      ["Taints", taints.length ? taints.map(taint) : none()],
      ["Labels", chips(Object.entries(labels).map(([key, value]) => labelChip(key, value)))],
      version && ["Kubernetes", version],
      urls.length > 0 && ["API server", urls.map((url) => h("div", url))],
      ["Registered", ago(created)],
    ]),
  );
}

function pairs(name, values) {
  return Object.keys(values).length > 0 && card(name, null, h("div.pairs", facts(Object.entries(values))));
}
