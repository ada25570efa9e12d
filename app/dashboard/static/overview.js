import { get } from "./api.js";
import { MEMBERS, colourOf, columns, meters } from "./charts.js";
import { card, count, figure, fill, h, link, note, percent, stat } from "./dom.js";

const DAY = 86_400_000;

function beginning() {
  const example = `curl ${location.origin}${location.pathname}ratings -H 'Content-Type: application/json' \\
  -d '{"user": "ada", "item": "book-42", "rating": 5}'`;
  return card(
    "There are no ratings yet",
    h(
      "ol",
      { class: "steps" },
      h("li", {}, h("b", {}, "Import a table of users, items and ratings."), " CSV, Excel, Parquet and MovieLens zips all work."),
      h("li", {}, h("b", {}, "Explore the lists."), " A starter model answers at once."),
      h("li", {}, h("b", {}, "Wait a few minutes."), " A model of your own trains in the background, and takes over."),
    ),
    h("a", { class: "button primary", href: link("import") }, "Import ratings"),
    note("Or send them one at a time:"),
    h("pre", { tabindex: 0 }, example),
  );
}

/** Few distinct ratings get a bar each, and many share twenty. */
function distribution(counts, scale) {
  if (counts.length > 21) {
    const width = (scale[1] - scale[0]) / 20;
    const bins = Array.from({ length: 20 }, (_, at) => [scale[0] + (at + 0.5) * width, 0]);
    for (const [value, many] of counts) bins[Math.max(Math.min(Math.floor((value - scale[0]) / width), 19), 0)][1] += many;
    counts = bins;
  }
  const bars = counts.map(([value, many]) => ({ label: `${+value.toPrecision(3)}`, value: many, colour: colourOf(value, scale) }));
  return columns("Ratings by value", bars);
}

function timeline(days) {
  if (!days.length) return note("None of the ratings has a date.");
  const [first, span] = [days[0][0], days.at(-1)[0] - days[0][0] + 1];
  const step = Math.ceil(span / 48);
  const bars = Array.from({ length: Math.ceil(span / step) }, (_, at) => ({
    label: new Date((first + at * step) * DAY).toISOString().slice(0, span > 200 ? 7 : 10),
    value: 0,
  }));
  for (const [day, many] of days) bars[Math.floor((day - first) / step)].value += many;
  return [columns("Ratings over time", bars), note(`Each bar is ${step > 1 ? `${step} days` : "a day"}.`)];
}

function accuracy(active) {
  if (!active) return note("Nothing is trained yet, so the starter model answers. ", h("a", { href: link("models") }, "See training"));
  const { held_out_rmse: own = {}, baseline_rmse: baselines = {} } = active.metrics;
  const rows = [
    ...Object.entries(own).map(([name, error]) => ({ label: MEMBERS[name], error, kind: name })),
    ...Object.entries(baselines).map(([name, error]) => ({ label: `Baseline: ${name}`, error })),
  ].sort((one, other) => one.error - other.error);
  if (!rows.length) return note("This version has no held-out figures.");
  const bars = rows.map((row) => ({ ...row, share: row.error / (rows.at(-1).error || 1), text: figure(row.error) }));
  return [meters(bars), note("RMSE on ratings held out from training. Lower is better.")];
}

export default async function overview(page) {
  const [now, { models }] = await Promise.all([get("admin/overview"), get("admin/models")]);
  if (!now.ratings) return fill(page, h("h1", {}, "Welcome"), beginning());
  const active = models.find((model) => model.active);
  const [byValue, byTime] = [h("div", {}, note("Counting…")), h("div", {}, note("Counting…"))];
  fill(
    page,
    h("h1", {}, "Overview"),
    h(
      "div",
      { class: "stats" },
      stat("Ratings", count(now.ratings), `from ${now.scale.join(" to ")}`),
      stat("Users", count(now.users), `${count(Math.round(now.ratings / now.users))} ratings each`),
      stat("Items", count(now.items), `${count(now.hidden)} hidden`),
      stat("Active model", active ? `Version ${active.version}` : "Starter", active?.created_at.slice(0, 10) ?? "not trained yet"),
      stat("Live RMSE", figure(now.live_rmse, 3), `on ${count(now.live_ratings)} new ratings`),
      stat("Cache hits", now.cache_lookups ? percent(now.cache_hits / now.cache_lookups) : "–", `of ${count(now.cache_lookups)} lookups`),
    ),
    h("div", { class: "two" }, card("Rating distribution", byValue), card("The model against baselines", accuracy(active))),
    card("Ratings over time", byTime),
  );
  const activity = await get("admin/activity");
  fill(byValue, distribution(activity.by_rating, now.scale));
  fill(byTime, timeline(activity.by_day));
}
