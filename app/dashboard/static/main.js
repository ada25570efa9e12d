// Signing in, and choosing the page from the address.

import { key } from "./api.js";
import { card, field, fill, h, note, reporting, showAlert } from "./dom.js";
import explore from "./explore.js";
import importing from "./import.js";
import models from "./models.js";
import overview from "./overview.js";
import why from "./why.js";

const PAGES = { overview, import: importing, explore, why, models };
const main = document.querySelector("main");

function signIn(page) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    return show();
  };
  page.className = "narrow";
  fill(
    page,
    h("h1", {}, "Sign in"),
    card(
      "Tastegraph's dashboard",
      h("form", { onsubmit, class: "row" }, field("Admin key", input), h("button", { class: "primary" }, "Sign in")),
      note("It is TASTEGRAPH_ADMIN_KEY or, if that is not set, in the admin.key file that the server names as it starts."),
    ),
  );
  input.focus();
}

const show = reporting(async () => {
  const [name, query] = location.hash.replace(/^#\/?/, "").split("?");
  const parameters = Object.fromEntries(new URLSearchParams(query));
  if (parameters.token) {
    key.set(parameters.token);
    history.replaceState(null, "", "#/overview");
  }
  const shown = Object.hasOwn(PAGES, name) ? name : "overview";
  for (const control of document.querySelectorAll("nav, #sign-out")) control.hidden = !key.get();
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent = anchor.hash === `#/${shown === "why" ? "explore" : shown}` ? "page" : null;
  }
  showAlert();
  const page = h("div", {}, note("Loading…"));
  fill(main, page).focus({ preventScroll: true });
  await (key.get() ? PAGES[shown] : signIn)(page, parameters);
  document.title = `${main.querySelector("h1")?.textContent ?? ""} · Tastegraph`;
});

addEventListener("hashchange", show);
addEventListener("signedout", show);
document.getElementById("sign-out").addEventListener("click", () => {
  key.forget();
  show();
});
show();
