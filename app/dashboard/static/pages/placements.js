import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { ago, empty, heading, none, notice, placementLink, stateBadge, STATES } from "../parts.js";
import { activeFilter, pager, searchBox, stateFilter, table } from "../table.js";

export const NO_PLACEMENTS = empty("There are no placements yet.", "berth create placement NAME --count 2");

export const selectedOf = ({ selected, wanted }) =>
  wanted == null ? number(selected) : `${number(selected)} of ${number(wanted)}`;

const COLUMNS = [
  { title: "Placement", sort: "name", cell: placementLink },
  { title: "State", sort: "state", cell: (row) => stateBadge(row.state) },
  { title: "Clusters", sort: "-selected", numeric: true, cell: selectedOf },
  { title: "Why", cell: (row) => (row.message ? h("p.reason", { title: row.message }, row.message) : none("–")) },
  { title: "Created", sort: "-created", numeric: true, cell: (row) => ago(row.created) },
];

export const title = () => "Placements";

export function sources({ query: { search, state, namespace, sort, offset } }) {
  return { placements: withQuery("overview/placements", { search, state, namespace, sort, offset }) };
}

export function view({ placements }, route, refusals) {
  return [
    heading("Placements"),
    h(
      "section.card",
      h(
        "div.toolbar",
        searchBox("Search placements", "Name or reason, or labels such as app=shop"),
        activeFilter("namespace", "Namespace"),
        stateFilter("state", STATES, placements.counts),
      ),
      refusals.placements && notice("warn", refusals.placements.message),
      placementTable(placements, route),
    ),
  ];
}

export function placementTable(placements, { query }, whenEmpty = NO_PLACEMENTS) {
  if (!placements.total)
    return query.search || query.state || query.namespace ? empty("No placement matches.") : whenEmpty;
  return [table(COLUMNS, placements.items, (row) => `${row.namespace}/${row.name}`, "state"), pager(placements)];
}
