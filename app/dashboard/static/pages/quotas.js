import { withQuery } from "../api.js";
import { meters } from "../charts.js";
import { h } from "../dom.js";
import { empty, heading, namespaceLink, notice, setLink } from "../parts.js";
import { pager, searchBox, table } from "../table.js";

const COLUMNS = [
  { title: "Quota", sort: "name", cell: (row) => [h("b", row.name), h("div.faint", row.kind)] },
  { title: "Covers", cell: scope },
  { title: "Used of hard", sort: "-used", cell: (row) => h("div.spread.roomy", meters(row.used, row.hard)) },
];

function scope({ clusterSet, namespace }) {
  if (clusterSet) return ["Set ", setLink(clusterSet)];
  return namespace ? ["Namespace ", namespaceLink(namespace)] : "Selected namespaces";
}

export const title = () => "Quotas";

export function sources({ query: { search, sort, offset } }) {
  return { quotas: withQuery("overview/quotas", { search, sort, offset }) };
}

export function view({ quotas }, { query }, refusals) {
  const nothing = query.search
    ? empty("No quota matches.")
    : empty("There are no quotas yet.", "berth create quota NAME --clusterset SET --hard=requests.cpu=100");
  const keyOf = (row) => `${row.kind}/${row.namespace}/${row.name}`;
  return [
    heading("Quotas"),
    h(
      "section.card",
      h("div.toolbar", searchBox("Search quotas", "Name, namespace or cluster set")),
      refusals.quotas && notice("warn", refusals.quotas.message),
      quotas.total ? [table(COLUMNS, quotas.items, keyOf, "-used"), pager(quotas)] : nothing,
    ),
  ];
}
