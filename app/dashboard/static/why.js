import { get } from "./api.js";
import { MEMBERS, colourOf, columns, meters, painted, responsive } from "./charts.js";
import { card, fill, h, link, note, percent, stat, svg } from "./dom.js";

const ROW = 30;
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toLocaleString("en", { maximumSignificantDigits: 2 })}`;

/** Users down the left and items down the right, with the pair at the top. */
function drawing({ nodes, edges }, scale, predicted) {
  const sides = ["user", "item"].map((kind) => nodes.filter((node) => node.kind === kind));
  const height = ROW * (Math.max(...sides.map((side) => side.length)) + 2);
  const strongest = Math.max(...edges.map((edge) => Math.abs(edge.effect)), 1e-9);
  const names = new Map(nodes.map((node) => [node.id, node.title ?? node.label ?? "another rater"]));
  return responsive("The subgraph around the pair. The ratings that moved it most are listed beside it.", height, (width) => {
    const xs = [Math.min(width * 0.2, 110), width - Math.min(width * 0.42, 230)];
    const places = new Map(sides.flatMap((side, at) => side.map((node, row) => [node.id, [xs[at], ROW * (row ? row + 1.6 : 1)]])));
    const lines = edges
      .toSorted((one, other) => Math.abs(one.effect) - Math.abs(other.effect))
      .map((edge) => {
        const [[x1, y1], [x2, y2]] = [places.get(edge.source), places.get(edge.target)];
        const [weight, middle] = [(Math.abs(edge.effect) / strongest) ** 0.7, (x1 + x2) / 2];
        const shape = { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`, "stroke-width": 0.7 + 6 * weight, opacity: 0.25 + 0.7 * weight };
        const about = `${names.get(edge.source)} gave ${names.get(edge.target)} ${edge.rating}: ${signed(edge.effect)}`;
        return painted(svg("path", { class: "edge", ...shape }, svg("title", {}, about)), "stroke", colourOf(edge.rating, scale));
      });
    const marks = nodes.map((node) => {
      const [[x, y], isUser, name] = [places.get(node.id), node.kind === "user", names.get(node.id)];
      const [size, room] = [node.target ? 9 : 6, Math.floor(((isUser ? x : width - x) - 16) / 6.8)];
      const shown = isUser && !node.target && room < name.length ? "rater" : name;
      return svg(
        "g",
        { class: node.target ? "node target" : "node" },
        svg("title", {}, name),
        isUser ? svg("circle", { cx: x, cy: y, r: size }) : svg("rect", { x: x - size, y: y - size, width: 2 * size, height: 2 * size, rx: 3 }),
        svg("text", { x: x + (isUser ? -15 : 15), y: y + 4, "text-anchor": isUser ? "end" : "start" }, shown.length > room ? `${shown.slice(0, room - 1)}…` : shown),
      );
    });
    const asked = [
      svg("line", { class: "asked", x1: xs[0], x2: xs[1], y1: ROW, y2: ROW }),
      svg("text", { x: (xs[0] + xs[1]) / 2, y: ROW - 9, "text-anchor": "middle" }, `predicted ${predicted.toFixed(2)}`),
    ];
    return [lines, asked, marks];
  });
}

export default async function why(page, { user, item }) {
  const [{ scale }, answer] = await Promise.all([get("admin/overview"), get("explain", { user, item, influence: true })]);
  const { prediction, parts, subgraph, because, distribution } = answer;
  const title = subgraph.nodes.find((node) => node.kind === "item").title ?? item;
  const legend = [h("span", {}, `${scale[0]}`), h("i", { class: "ramp" }), h("span", {}, `${scale[1]}`)];
  const members = parts.map((part) => ({ label: MEMBERS[part.model], kind: part.model, share: part.weight, text: `${percent(part.weight)} × ${part.rating.toFixed(2)}` }));
  const levels = distribution?.map((level) => ({ label: `${+level.rating.toPrecision(3)}`, value: level.probability, colour: colourOf(level.rating, scale) }));
  const reasons = because.map((each) => h("li", {}, h("span", { class: "grow" }, `${each.title ?? each.item}, rated ${each.rating}`), h("b", {}, signed(each.effect))));
  fill(
    page,
    h("h1", {}, "Why this rating"),
    note(h("a", { href: link("explore", { user }) }, `User ${user}`), " and ", h("a", { href: link("explore", { item }) }, title)),
    h(
      "div",
      { class: "stats" },
      stat("Predicted rating", prediction.rating.toFixed(2), `from ${scale.join(" to ")}`),
      stat("80% interval", prediction.interval.map((end) => end.toFixed(1)).join(" to "), "holds four real ratings in five"),
      stat("Chance of a like", percent(prediction.like_probability), "a rating in the top 30% of the scale"),
    ),
    h(
      "div",
      { class: "two wide-first" },
      card("The graph around the pair", drawing(subgraph, scale, prediction.rating), h("p", { class: "legend" }, legend), note("Colour is the rating. Width is how far the prediction moves without it.")),
      h(
        "div",
        {},
        card("Each member's part", meters(members)),
        levels && card("GC-MC's chance of each rating", columns("Chance of each rating", levels, percent, 140)),
        reasons.length > 0 && card("The user's ratings that move it most", h("ul", { class: "list" }, reasons)),
      ),
    ),
  );
}
