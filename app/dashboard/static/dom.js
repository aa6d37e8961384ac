// Views describe the page with `h`, and `patch` changes only what differs. Elements live on from one poll to the
// next, and with them scroll, focus, selection and typed text. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "path"]);
const descriptions = new WeakMap();

/** `h("a.button.quiet", {href}, "text")`. The properties may be left out; null and false children are dropped. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = rest[0]?.constructor === Object && !rest[0].tag;
  const { key, ...properties } = hasProperties ? rest.shift() : {};
  if (properties.class) classes.push(properties.class);
  properties.class = classes.join(" ") || null;
  const children = rest.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  return { tag, key, properties, children };
}

function patch(parent, children) {
  // A child without a key is known by its tag and first class, so one that comes or goes does not disturb the others.
  const spare = Map.groupBy([...parent.childNodes].reverse(), (node) => identity(descriptions.get(node)));
  const nodes = children.map((child) => spare.get(identity(child))?.pop() ?? create(child));
  for (const unused of spare.values()) for (const node of unused) node.remove();

  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    update(node, children[index]);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

export function render(root, children) {
  const focused = document.activeElement;
  patch(root, h("div", children).children);
  // Moving an element, as when rows change places, takes the focus from it.
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function identity(child) {
  return child?.tag ? `${child.tag} ${child.key ?? child.properties.class?.split(" ")[0]}` : "text";
}

function create(child) {
  if (!child.tag) return document.createTextNode("");
  if (SVG_TAGS.has(child.tag)) return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  return document.createElement(child.tag);
}

function update(node, child) {
  const old = descriptions.get(node);
  if (old === child) return;
  descriptions.set(node, child);
  if (!child.tag) {
    node.data = child;
    return;
  }
  patch(node, child.children);
  for (const name of Object.keys({ ...old?.properties, ...child.properties })) {
    if (old?.properties[name] !== child.properties[name]) set(node, name, child.properties[name]);
  }
}

function set(element, name, value) {
  if (name.startsWith("on")) element[name] = value;
  else if (name === "value") element.value !== value && (element.value = value ?? "");
  // The Content-Security-Policy forbids the style attribute, so sizes are passed as custom properties.
  else if (name.startsWith("--")) element.style.setProperty(name, value ?? "");
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

/** For state that lives outside the URL and the hub's answers. */
export function redraw() {
  window.dispatchEvent(new Event("redraw"));
}
