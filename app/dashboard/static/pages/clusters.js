import { withQuery } from "../api.js";
import { shareBar } from "../charts.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import {
  chips,
  clusterLink,
  empty,
  heading,
  HEALTH,
  healthBadge,
  labelChip,
  notice,
  switcher,
  taintChip,
} from "../parts.js";
import { href } from "../route.js";
import { activeFilter, pager, searchBox, stateFilter, table } from "../table.js";

const MOST_LABELS = 4;

export const NO_CLUSTERS = empty("There are no clusters yet.", "berth create cluster NAME");

const COLUMNS = [
  { title: "Cluster", sort: "name", cell: (row) => clusterLink(row.name) },
  { title: "Health", sort: "health", cell: (row) => healthBadge(row.health) },
  { title: "Labels and taints", cell: tags },
  { title: "CPU reserved", sort: "-cpu", cell: (row) => shareBar(row.shares.cpu) },
  { title: "Memory reserved", sort: "-memory", cell: (row) => shareBar(row.shares.memory) },
  { title: "Placements", sort: "-placements", numeric: true, cell: (row) => number(row.placements) },
];

function tags({ labels, taints }) {
  // Short keys first: they are the ones that people chose.
  const pairs = Object.entries(labels).sort(([a], [b]) => a.includes("/") - b.includes("/") || a.localeCompare(b));
  const all = [...taints.map(taintChip), ...pairs.map(([key, value]) => labelChip(key, value))];
  return chips(all.slice(0, MOST_LABELS), all.length);
}

export const title = () => "Clusters";

export function sources({ query: { search, health, clusterSet, sort, offset } }) {
  return { clusters: withQuery("overview/clusters", { search, health, clusterSet, sort, offset }) };
}

export function view({ clusters }, route, refusals) {
  return [
    clustersHeading(route),
    h("section.card", clusterFilters(clusters.counts, refusals.clusters), clusterTable(clusters, route)),
  ];
}

export function clustersHeading({ path, query: { search, health, clusterSet } }) {
  const choice = (text, to) => [text, href(to, { search, health, clusterSet }), path === to];
  return heading("Clusters", { actions: switcher("View", [choice("Table", "clusters"), choice("Map", "map")]) });
}

export function clusterFilters(counts, refusal) {
  return [
    h(
      "div.toolbar",
      searchBox("Search clusters", "Name, or labels such as env=prod,region!=eu"),
      activeFilter("clusterSet", "Set"),
      stateFilter("health", HEALTH, counts),
    ),
    refusal && notice("warn", refusal.message),
  ];
}

export function noCluster({ query }, whenEmpty = NO_CLUSTERS) {
  return query.search || query.health || query.clusterSet ? empty("No cluster matches.") : whenEmpty;
}

export function clusterTable(clusters, route, whenEmpty) {
  return clusters.total
    ? [table(COLUMNS, clusters.items, (row) => row.name, "name"), pager(clusters)]
    : noCluster(route, whenEmpty);
}
