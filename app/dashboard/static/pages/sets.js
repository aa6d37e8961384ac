import { withQuery } from "../api.js";
import { shareBar, stateBar } from "../charts.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, chips, empty, heading, HEALTH, namespaceChip, none, notice, setLink } from "../parts.js";
import { pager, searchBox, table } from "../table.js";

const COLUMNS = [
  { title: "Cluster set", sort: "name", cell: (row) => setLink(row.name) },
  { title: "Clusters", sort: "-clusters", numeric: true, cell: (row) => number(row.health.total) },
  { title: "Health", cell: health },
  {
    title: "Bound namespaces",
    cell: (row) => (row.namespaceCount ? chips(row.namespaces.map(namespaceChip), row.namespaceCount) : none()),
  },
  {
    title: "Fullest quota",
    sort: "-quota",
    cell: (row) =>
      row.fullest ? h("span.inline", shareBar(row.fullest.share), h("span.faint", row.fullest.key)) : none("No quota"),
  },
];

function health(row) {
  const down = row.health.unavailable + row.health.unreachable;
  return h("span.inline", stateBar(HEALTH, row.health), down > 0 && badge("bad", `${number(down)} down`));
}

export const title = () => "Cluster sets";

export function sources({ query: { search, sort, offset } }) {
  return { sets: withQuery("overview/clustersets", { search, sort, offset }) };
}

export function view({ sets }, { query }, refusals) {
  const nothing = query.search
    ? empty("No cluster set matches.")
    : empty("No cluster set is bound yet.", "berth clusterset bind global --namespace NAMESPACE");
  return [
    heading("Cluster sets"),
    h(
      "section.card",
      h("div.toolbar", searchBox("Search cluster sets", "Name")),
      refusals.sets && notice("warn", refusals.sets.message),
      sets.total ? [table(COLUMNS, sets.items, (row) => row.name, "name"), pager(sets)] : nothing,
    ),
  ];
}
