import { call, get, post } from "./api.js";
import { colourOf, painted, range } from "./charts.js";
import { card, choice, count, field, fill, h, latest, link, nameOf, note, rating } from "./dom.js";

/** A visitor's ratings, which are sent with each request and never stored. */
const visitor = new Map();

function searching(label, kind, render, { atOnce = true } = {}) {
  const results = h("ul", { class: "list" });
  const search = latest(
    async (text) => (text || atOnce ? (await get("admin/search", { kind, text })).found : null),
    (found) => fill(results, found && (found.length ? found.map(render) : h("li", {}, note("Nothing matches.")))),
  );
  const input = h("input", { type: "search", maxlength: 256, oninput: () => search(input.value.trim()) });
  return { nodes: [field(label, input), results], ready: search("") };
}

const describe = (item, ...more) =>
  h("div", { class: "grow" }, h("a", { href: link("explore", { item: item.item }) }, nameOf(item)), more);
const shelves = (item) => h("small", {}, item.categories.join(" · "));
const badge = (value, scale) => painted(h("span", { class: "badge" }, `${value}`), "borderColor", colourOf(value, scale));

function rater(item, [low, high], rate) {
  const stars = low >= 0 && low <= 1 && high === 5;
  const values = stars ? [1, 2, 3, 4, 5] : [0, 1, 2, 3, 4].map((step) => +(low + (step * (high - low)) / 4).toPrecision(12));
  const button = (value) =>
    h("button", { "aria-label": `Rate ${nameOf(item)} ${value}`, onclick: () => rate(item, value) }, `${+value.toPrecision(3)}`);
  return h("span", { class: "rater" }, values.map(button));
}

async function start(page) {
  const users = searching("Search users by id", "user", (user) =>
    h("li", {}, h("a", { class: "grow", href: link("explore", { user: user.id }) }, user.id), h("small", {}, `${count(user.ratings)} ratings`)),
  );
  const items = searching("Search items by id or title", "item", (item) =>
    h("li", {}, describe({ ...item, item: item.id }, shelves(item)), h("small", {}, `${count(item.ratings)} ratings`)),
  );
  await Promise.all([users.ready, items.ready]);
  fill(
    page,
    h("div", { class: "heading" }, h("h1", {}, "Explore"), h("a", { class: "button", href: link("explore", { visitor: 1 }) }, "Try an anonymous history")),
    h("div", { class: "two uneven" }, card("Users", users.nodes), card("Items", items.nodes)),
  );
}

async function itemPage(page, id) {
  const path = encodeURIComponent(id);
  const [item, similar] = await Promise.all([get(`items/${path}`), get(`similar/${path}`)]);
  const facts = { Id: item.item, Categories: item.categories, Hidden: item.hidden ? "yes" : "no" };
  const terms = [...Object.entries(facts), ...Object.entries(item.features)].map(([name, value]) => [
    h("dt", {}, name),
    h("dd", {}, [value].flat().join(", ") || "–"),
  ]);
  const others = similar.items.map((each) => h("li", {}, describe(each, shelves(each))));
  fill(
    page,
    h("h1", {}, nameOf(item)),
    h("div", { class: "two uneven" }, card("About it", h("dl", {}, terms)), card("Similar items", h("ol", { class: "list" }, others))),
  );
}

/** A stored user's page or, with no `user`, a visitor's. */
async function personPage(page, user) {
  const { scale } = await get("admin/overview");
  const [history, list] = [h("div"), h("div", { "aria-live": "polite" })];
  const asked = { k: 10, explain: true, rank_by: "relevance" };
  let before;

  async function load() {
    const ratings = [...visitor.values()].reverse();
    if (!user) {
      const { items, personalized } = await post("recommend", { ...asked, ratings: ratings.map(({ item, rating }) => ({ item, rating })) });
      return { own: { ratings, count: ratings.length }, items, personalized, predictions: [] };
    }
    const [own, { items, personalized }] = await Promise.all([get("admin/history", { user }), post("recommend", { ...asked, user })]);
    const { predictions } = await post("predict", { pairs: items.map(({ item }) => ({ user, item })) });
    return { own, items, personalized, predictions };
  }

  const refresh = latest(load, ({ own, items, personalized, predictions }) => {
    const rows = own.ratings.map((row) =>
      h("li", {}, badge(row.rating, scale), describe(row), h("button", { class: "quiet", "aria-label": `Remove the rating of ${nameOf(row)}`, onclick: () => rate(row, null) }, "Remove")),
    );
    const total = own.count > rows.length ? `The latest ${rows.length} of ${count(own.count)} ratings.` : !rows.length && "No ratings yet.";
    fill(history, h("ul", { class: "list" }, rows), total && note(total));
    const entries = items.map((item, at) => entry(item, predictions[at]?.interval));
    fill(list, !personalized && note("Well-liked items, until there is a rating to go on."), h("ol", { class: "list ranked" }, entries));
    before = new Set(items.map(({ item }) => item));
  });

  function entry(item, interval) {
    const because = item.because.length > 0 && h("small", {}, `Because of ${item.because.slice(0, 2).map((each) => `${nameOf(each)} ★${each.rating}`).join(" and ")}`);
    const likely = interval && h("small", {}, interval.map(rating).join("–"));
    const why = user && h("a", { href: link("why", { user, item: item.item }), "aria-label": `Why ${nameOf(item)}` }, "Why?");
    return h(
      "li",
      { class: before && !before.has(item.item) && "fresh" },
      describe(item, shelves(item), because),
      h("div", { class: "verdict" }, h("span", {}, h("b", {}, rating(item.rating)), range(item.rating, interval, scale), likely), h("span", {}, rater(item, scale, rate), why)),
    );
  }

  async function rate({ item, title }, value) {
    if (user) await (value === null ? call("DELETE", "ratings", { user, item }) : post("ratings", { user, item, rating: value }));
    else if (value === null) visitor.delete(item);
    else visitor.set(item, { item, title, rating: value });
    await refresh();
  }

  const offer = (found) => {
    const item = { ...found, item: found.id };
    return h("li", {}, describe(item), rater(item, scale, rate));
  };
  const orders = { relevance: "Relevance", rating: "Predicted rating" };
  const order = choice(orders, "relevance", { "aria-label": "Rank by", onchange: ({ target }) => ((asked.rank_by = target.value), refresh()) });
  await refresh();
  fill(
    page,
    h("h1", {}, user ? `User ${user}` : "An anonymous visitor"),
    note(user ? "Ratings that you give here are stored as this user's." : "Nothing that you rate here is stored."),
    h(
      "div",
      { class: "two lopsided" },
      card("History", searching("Find an item to rate", "item", offer, { atOnce: false }).nodes, history),
      h("section", { class: "card" }, h("div", { class: "heading" }, h("h2", {}, "Recommended"), order), list),
    ),
  );
}

export default (page, { user, item, visitor: anonymous }) =>
  user || anonymous ? personPage(page, user) : item ? itemPage(page, item) : start(page);
