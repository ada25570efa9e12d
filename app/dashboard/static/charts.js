// Small SVG charts, redrawn at the width that they get so that their text keeps its size.

import { fill, h, svg } from "./dom.js";

const MARGIN = { left: 46, right: 14, top: 10, bottom: 26 };
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

export function responsive(label, height, draw) {
  const box = h("div", { class: "chart" });
  box.style.height = `${height}px`;
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (width) fill(box, svg("svg", { width, height, role: "img", "aria-label": label }, draw(width)));
  }).observe(box);
  return box;
}

/** Orange for the lowest rating, through grey, to teal for the highest. */
export function colourOf(value, [low, high]) {
  const place = (2 * (value - low)) / (high - low) - 1;
  return `color-mix(in oklab, var(--${place < 0 ? "low" : "high"}) ${Math.abs(100 * place)}%, var(--middle))`;
}

export function painted(node, property, colour) {
  node.style[property] = colour;
  return node;
}

function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (power * each) <= 5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function frame(width, height, low, high, format = short) {
  const y = (value) => height - MARGIN.bottom - ((value - low) / (high - low)) * (height - MARGIN.bottom - MARGIN.top);
  const grid = ticks(low, high).map((tick) => [
    svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, format(tick)),
  ]);
  const below = (x, text) => svg("text", { x, y: height - 7, "text-anchor": "middle" }, text);
  return { y, grid, below, span: width - MARGIN.left - MARGIN.right };
}

/** Each bar has a `label`, a `value` and perhaps a `colour`. */
export function columns(label, bars, format = short, height = 200) {
  const description = `${label}: ${bars.map((bar) => `${bar.label}, ${format(bar.value)}`).join("; ")}`;
  return responsive(description, height, (width) => {
    const { y, grid, below, span } = frame(width, height, 0, Math.max(...bars.map((bar) => bar.value)) || 1, format);
    const step = span / bars.length;
    const thickness = Math.min(step * 0.8, 72);
    const every = Math.ceil((Math.max(...bars.map((bar) => bar.label.length)) * 7 + 14) / step);
    const drawn = bars.map((bar, at) => {
      const middle = MARGIN.left + step * (at + 0.5);
      const shape = { x: middle - thickness / 2, y: y(bar.value), width: thickness, height: y(0) - y(bar.value), rx: 2 };
      const fits = at % every === 0 && middle + bar.label.length * 3.5 < width;
      return [
        painted(svg("rect", shape, svg("title", {}, `${bar.label}: ${format(bar.value)}`)), "fill", bar.colour ?? "var(--high)"),
        fits && below(middle, bar.label),
      ];
    });
    return [grid, drawn];
  });
}

export const TRAINABLE = { factors: "Factor model", gcmc: "GC-MC", igmc: "IGMC" };
export const MEMBERS = { auto: "Blend", ...TRAINABLE, starter: "Starter model", fallback: "Biases" };

/** For each member, points of seconds and held-out RMSE. */
export function learningCurves(curves, height = 220) {
  const points = Object.values(curves).flat();
  const errors = points.map(([, error]) => error);
  const [low, last] = [Math.min(...errors), Math.max(...points.map(([seconds]) => seconds), 1)];
  // The first checks can be so far off that they would flatten the rest.
  const high = Math.max(Math.min(Math.max(...errors), low * 1.3), low * 1.02, 1e-9);
  const chart = responsive("Held-out RMSE against seconds of training", height, (width) => {
    const { y, grid, below, span } = frame(width, height, low - (high - low) / 12, high);
    const place = ([seconds, error]) => [MARGIN.left + (span * seconds) / last, y(Math.min(error, high))];
    const lines = Object.entries(curves).map(([member, own]) =>
      svg(
        "g",
        { class: `curve ${member}` },
        svg("polyline", { points: own.map(place).join(" ") }),
        svg("circle", { cx: place(own.at(-1))[0], cy: place(own.at(-1))[1], r: 4 }),
      ),
    );
    return [grid, ticks(0, last).map((tick) => below(place([tick, low])[0], `${short(tick)} s`)), lines];
  });
  const legend = Object.entries(curves).map(([member, own]) =>
    h("span", { class: `key ${member}` }, `${MEMBERS[member]} ${own.at(-1)[1].toPrecision(4)}`),
  );
  return [chart, h("p", { class: "legend" }, legend)];
}

/** Rows of a label, a bar for its `share` of the width, and a `text`. */
export const meters = (rows) =>
  h(
    "div",
    { class: "meters" },
    rows.map(({ label, share, text, kind }) => {
      const bar = h("i", { class: kind });
      bar.style.width = `${100 * share}%`;
      return [h("span", {}, label), h("span", { class: "track" }, bar), h("b", {}, text)];
    }),
  );

/** A predicted rating and its interval, placed on the whole scale. */
export function range(value, interval, scale) {
  const x = (each) => 5 + (86 * (each - scale[0])) / (scale[1] - scale[0]);
  return svg(
    "svg",
    { class: "range", width: 96, height: 12, "aria-hidden": "true" },
    svg("line", { class: "whole", x1: 5, x2: 91, y1: 6, y2: 6 }),
    interval && svg("line", { class: "likely", x1: x(interval[0]), x2: x(interval[1]), y1: 6, y2: 6 }),
    svg("circle", { cx: x(value), cy: 6, r: 4.5 }),
  );
}
