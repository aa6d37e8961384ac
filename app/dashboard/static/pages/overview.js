import { capacity, meters, stateBar, stateLegend } from "../charts.js";
import { h } from "../dom.js";
import { count, number, sentence } from "../format.js";
import {
  ago,
  badge,
  card,
  empty,
  heading,
  HEALTH,
  moves,
  notice,
  placementLink,
  setLink,
  stateBadge,
  STATES,
} from "../parts.js";
import { href } from "../route.js";
import { NO_CLUSTERS } from "./clusters.js";
import { NO_PLACEMENTS } from "./placements.js";

const MOST_SETS = 12;
const MOST_ROWS = 5;

export const title = () => "Overview";
export const sources = () => ({ overview: "overview" });

export function view({ overview }) {
  const { clusters, placements, clusterSets } = overview;
  const inUse = clusterSets.items.filter((set) => set.clusters || set.quotaCount);
  return [
    heading("Overview", { status: verdict(overview) }),
    overview.brake &&
      notice(
        "bad",
        h("b", "The failover brake is on. "),
        "Too many clusters fell silent at once, so placements keep those they hold.",
      ),
    h(
      "div.columns.wide-first",
      h(
        "div.stack",
        h(
          "div.summary",
          tally("Clusters", clusters, HEALTH, (health) => href("clusters", { health }), NO_CLUSTERS),
          tally(
            "Placements",
            placements,
            STATES,
            (state) => href("placements", { state }),
            NO_PLACEMENTS,
            count(overview.decisions, "decision"),
          ),
        ),
        inUse.length > 0 && h("div.sets", inUse.slice(0, MOST_SETS).map(setCard)),
        !clusterSets.total &&
          card(
            "Cluster sets",
            null,
            empty("No cluster set is bound yet.", "berth clusterset bind global --namespace NAMESPACE"),
          ),
        inUse.length > MOST_SETS &&
          h("a.button", { href: href("sets") }, `All ${count(clusterSets.total, "cluster set")}`),
      ),
      h("div.stack", attention(overview), changes(overview.changes)),
    ),
  ];
}

function verdict({ clusters, placements, brake }) {
  const down = clusters.unavailable + clusters.unreachable;
  const short = placements.unsatisfied + placements.misconfigured;
  // The brake comes on after two missed heartbeats, and a cluster is down only after five.
  if (!down && !short) return !brake && clusters.available > 0 && badge("good", "All is well");
  return [
    down > 0 && badge("bad", `${count(down, "cluster")} down`),
    short > 0 && badge("warn", `${count(short, "placement")} ${short === 1 ? "needs" : "need"} attention`),
  ];
}

function tally(name, counts, states, linkTo, whenEmpty, aside) {
  if (!counts.total) return card(name, null, whenEmpty);
  const [best] = Object.keys(states);
  return card(
    name,
    aside,
    h(
      "div.tally-body",
      h("p.big", h("strong", number(counts[best])), ` of ${number(counts.total)} ${best}`),
      stateBar(states, counts),
      stateLegend(states, counts, linkTo),
    ),
  );
}

function setCard(set) {
  const quota = ({ name, used, hard }) => h("div.quota", { key: name }, h("h3", `Quota ${name}`), meters(used, hard));
  const room = capacity(set, ["cpu", "memory"]);
  const down = set.health.unavailable + set.health.unreachable;
  return h(
    "section.card.set",
    { key: set.clusterSet },
    h(
      "header",
      h("h2", setLink(set.clusterSet)),
      set.waitingCount > 0 && badge("warn", `${number(set.waitingCount)} waiting`),
    ),
    h(
      "div.body",
      h(
        "p.faint",
        count(set.clusters, "cluster"),
        down > 0 && ` (${number(down)} down)`,
        ` · ${count(set.placements, "placement")}`,
      ),
      stateBar(HEALTH, set.health),
      set.quotas.map(quota),
      set.quotaCount > set.quotas.length &&
        h("p.faint", `and ${count(set.quotaCount - set.quotas.length, "more quota")}`),
      !set.quotas.length && h("div.quota", h("h3", "No quota", room && " · reserved of allocatable"), room),
    ),
  );
}

function attention({ attention, placements }) {
  const total = placements.unsatisfied + placements.misconfigured;
  const row = (placement) =>
    h(
      "li",
      { key: `${placement.namespace}/${placement.name}` },
      h("div.line", placementLink(placement), stateBadge(placement.state)),
      h("p.reason", { title: placement.message }, placement.message),
    );
  return card(
    "Needs attention",
    total > MOST_ROWS && h("a", { href: href("placements") }, `All ${number(total)}`),
    total ? h("ul.feed", attention.slice(0, MOST_ROWS).map(row)) : empty("No placement is short or misconfigured."),
  );
}

function changes(entries) {
  const row = (entry) =>
    h(
      "li",
      { key: entry.revision },
      h("div.line", placementLink(entry), ago(entry.time)),
      h("div.detail", moves(entry, 2), h("span.reason", sentence(entry.cause))),
    );
  return card(
    "Recent moves",
    null,
    entries.length ? h("ul.feed", entries.slice(0, MOST_ROWS).map(row)) : empty("No decision has changed yet."),
  );
}
