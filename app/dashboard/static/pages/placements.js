import { withQuery } from "../api.js";
import { h } from "../dom.js";
import { number, words } from "../format.js";
import {
  ago,
  badge,
  blank,
  empty,
  heading,
  markBadges,
  MARKS,
  notice,
  placementLink,
  stateBadge,
  STATES,
} from "../parts.js";
import { problemText } from "../problems.js";
import { activeFilter, isSought, markFilter, pager, searchBox, stateFilter, table } from "../table.js";

export const NO_PLACEMENTS = empty("There are no placements yet.", "berth create placement NAME --count 2");

/** During a move's overlap it holds more clusters than it wants. */
export function selectedOf({ selected, wanted, leavingCount }) {
  if (wanted == null) return number(selected);
  return selected > wanted && leavingCount > 0
    ? `${number(selected)} (${number(leavingCount)} leaving)`
    : `${number(selected)} of ${number(wanted)}`;
}

export const replicasOf = ({ replicas, wantedReplicas }) => `${number(replicas)} of ${number(wantedReplicas)}`;

/** The plain sentence where there is one. Its tooltip has the whole text, which may be cut to a few lines. */
export function why({ sentence, message }) {
  const text = sentence ?? message;
  return text && h("p.reason", { title: text }, text);
}

const COLUMNS = [
  { title: "Placement", sort: "name", cell: (row) => [placementLink(row), sought(row)] },
  { title: "State", sort: "state", cell: (row) => h("span.chips", stateBadge(row.state), marksOf(row)) },
  { title: "Clusters", sort: "-selected", numeric: true, cell: selectedOf },
  { title: "Replicas", numeric: true, cell: replicas },
  { title: "Why", cell: (row) => why(row) || blank() },
  { title: "Created", sort: "-created", numeric: true, cell: (row) => ago(row.created) },
];

function marksOf(row) {
  const { moving, ...others } = row.marks;
  return row.here?.leaving
    ? [badge("idle", "Leaving this cluster"), markBadges({ ...row, marks: others })]
    : markBadges(row);
}

function replicas(row) {
  if (row.replicas == null) return blank();
  return row.here ? `${number(row.here.replicas)} here, of ${number(row.replicas)}` : replicasOf(row);
}

/** What a search has matched that the row would not otherwise show. */
function sought({ labels, reason }) {
  const found = Object.entries(labels).filter(([key, value]) => isSought(key, value));
  const all = found.map(([key, value]) => h("span.chip", h("span.scope", `${key}=`), value));
  if (isSought(null, reason)) all.push(h("span.chip", words(reason)));
  return all.length > 0 && h("div", h("span.chips", all));
}

export const title = () => "Placements";

export function sources({ query: { search, state, mark, namespace, waitingIn, sort, offset } }) {
  return { placements: withQuery("overview/placements", { search, state, mark, namespace, waitingIn, sort, offset }) };
}

export function view({ placements }, route, { placements: refusal }) {
  return [
    heading("Placements"),
    h(
      "section.card",
      h(
        "div.toolbar",
        searchBox("Search placements", "Name or reason, or labels such as app=shop"),
        activeFilter("namespace", "Namespace"),
        activeFilter("waitingIn", "Waiting in"),
        !refusal &&
          h(
            "div.filters",
            markFilter("mark", MARKS, placements.marks, (mark) => MARKS[mark]),
            stateFilter("state", STATES, placements.counts),
          ),
      ),
      refusal ? notice("warn", problemText(refusal)) : placementTable(placements, route),
    ),
  ];
}

export function placementTable(placements, { query: { sort, offset, ...filters } }, whenEmpty = NO_PLACEMENTS) {
  if (!placements.total) return Object.keys(filters).length ? empty("No placement matches.") : whenEmpty;
  return [table(COLUMNS, placements.items, (row) => `${row.namespace}/${row.name}`, "state"), pager(placements)];
}
