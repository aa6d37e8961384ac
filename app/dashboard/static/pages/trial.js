// Try a placement: what would this YAML select?

import { h } from "../dom.js";
import { card, empty, heading } from "../parts.js";
import { Prediction } from "./prediction.js";

let prediction;
let typed = null;

const example = (namespace) => `apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: trial
  namespace: ${namespace}
spec:
  numberOfClusters: 3
  demand:
    requests.cpu: "2"
    requests.memory: 4Gi
  prioritizerPolicy:
    configurations:
      - scoreCoordinate:
          builtIn: ResourceAllocatableCPU
`;

export const title = () => "Try a placement";
export const reset = () => (prediction = new Prediction());

// The example uses a namespace that has clusters to select.
export const sources = () => ({ sets: "overview/clustersets?sort=-clusters" });

export function view({ sets }) {
  const namespaces = sets.items.flatMap((set) => set.namespaces);
  typed ??= example(
    namespaces.find((name) => !name.startsWith("open-cluster-management")) ?? namespaces[0] ?? "default",
  );
  const change = () => ({ manifests: typed });
  const editor = {
    "aria-label": "Manifests, as YAML",
    spellcheck: "false",
    wrap: "off",
    value: typed,
    oninput: (event) => (typed = event.target.value),
    onkeydown: (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) prediction.ask(change);
    },
  };
  return [
    heading("Try a placement", {
      about: "Paste a placement, or any manifests, and see what would change. Nothing is stored.",
    }),
    h(
      "div.columns",
      card(
        "Manifests",
        [h("span", h("kbd", "Ctrl"), " ", h("kbd", "Enter")), prediction.button("Try it", change)],
        h("textarea", editor),
      ),
      card(
        "What would happen",
        null,
        prediction.view("No decision would change.") ?? empty("The answer appears here."),
      ),
    ),
  ];
}
