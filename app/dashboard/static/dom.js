// Building pages. Every string becomes a text node, so no title or id can become markup.

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), reporting(value));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace a node's content. If that takes the focused control away, its namesake gets the focus. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement !== node && document.activeElement;
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (focused && !focused.isConnected) {
    const name = (control) => control.getAttribute("aria-label") ?? control.textContent;
    const controls = [...node.querySelectorAll("button, a, select")];
    const next = controls.find((control) => name(control) === name(focused)) ?? controls[0];
    (next ?? document.querySelector("main")).focus({ preventScroll: true });
  }
  return node;
}

export const showAlert = (message) => fill(document.getElementById("alert"), message);

export const reporting =
  (action) =>
  async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      showAlert(error.message);
    }
  };

/** Of overlapping calls, only the last shows its result. */
export function latest(load, show) {
  let calls = 0;
  return async (...given) => {
    const call = ++calls;
    const result = await load(...given);
    if (call === calls) show(result);
  };
}

export const count = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const figure = (value, digits = 4) => (value == null ? "–" : value.toPrecision(digits));
export const rating = (value) => value.toFixed(Math.abs(value) < 20 ? 1 : 0);
export const nameOf = (item) => item.title ?? item.item;
export const link = (page, query = {}) => `#/${page}?${new URLSearchParams(query)}`;

export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);
export const note = (...content) => h("p", { class: "note" }, content);
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);
export const stat = (label, value, detail) =>
  h("div", { class: "stat" }, h("span", {}, label), h("strong", {}, value), h("small", {}, detail));

export const choice = (options, chosen, attributes) =>
  h(
    "select",
    attributes,
    Object.entries(options).map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

export const table = (label, headings, rows) =>
  h(
    "div",
    { class: "scroll", tabindex: 0, role: "region", "aria-label": label },
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
      h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))))),
    ),
  );
