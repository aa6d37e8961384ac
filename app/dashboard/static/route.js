// Where the user is, kept in the URL's fragment: #/clusters?search=env%3Dprod

import { withQuery } from "./api.js";

export function currentRoute() {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  // Every name is a DNS name, so a part needs no decoding. Encoding it keeps a crafted link inside its path.
  const parts = path.split("/").filter(Boolean).map(encodeURIComponent);
  return { path: parts.join("/"), parts, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(path, query) {
  return withQuery(`#/${path}`, query);
}

/** This page with some parameters changed. Any change but a turn of the page goes back to the first page. */
export function here(changes) {
  const { path, query } = currentRoute();
  return href(path, { ...query, offset: null, continue: null, ...changes });
}

/** As following `here(changes)`, but without an entry in the browser's history: for each key that is typed. */
export function refine(changes) {
  history.replaceState(null, "", here(changes));
  window.dispatchEvent(new Event("refine"));
}
