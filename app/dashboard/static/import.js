import { call, importFile } from "./api.js";
import { card, choice, count, field, fill, h, latest, link, note, showAlert, stat, table } from "./dom.js";

const KINDS = { ratings: "Ratings", items: "Items", users: "Users", "user-links": "Links between users", "item-links": "Links between items" };
const ROLES = { ratings: ["user", "item", "rating", "timestamp"], items: ["item", "title", "categories", "hidden"], users: ["user"] };
const DATE_ORDERS = { "": "Detect", dmy: "Day first", mdy: "Month first" };
const PREVIEWED_BYTES = 2 ** 20;

/** Whole lines from the start of a large text file. Any other format can be read only whole. */
async function beginningOf(file, options) {
  if (file.size <= PREVIEWED_BYTES || options.encoding || !/\.(csv|tsv|txt|dat|data|jsonl|ndjson)$/i.test(file.name)) return file;
  const bytes = new Uint8Array(await file.slice(0, PREVIEWED_BYTES).arrayBuffer());
  return file.slice(0, bytes.lastIndexOf(10) + 1 || file.size);
}

function summaryOf(summary) {
  const counts = ["added", "updated", "unchanged", "older", "deleted", "repeated", "skipped"];
  return [
    h("div", { class: "stats" }, counts.map((name) => stat(name[0].toUpperCase() + name.slice(1), count(summary[name])))),
    summary.files.map((file) => [
      note(`${file.name}: ${count(file.rows)} ${file.kind}. Columns: ${file.columns}.`),
      file.bad_examples.map((example) => note(example)),
    ]),
    note(`Scale: ${summary.scale.join(" to ")}.`),
  ];
}

export default function importing(page) {
  let file;
  const options = { kind: "ratings" };
  const [reading, outcome] = [h("div"), h("div", { "aria-live": "polite" })];

  const look = latest(
    async () => call("POST", "admin/import/preview", options, await beginningOf(file, options)),
    (preview) => fill(reading, card(`How ${file.name} is read`, columnsOf(preview), actions(preview))),
  );

  function change(changes) {
    Object.assign(options, changes);
    showAlert();
    fill(outcome);
    return file && look();
  }

  function columnsOf({ header, rows, roles, fixed }) {
    const pickers = roles.map((role, at) => {
      const known = ROLES[options.kind] ?? ["source", "target"];
      const feature = (header?.[at] || `feature ${at + 1}`).replaceAll(",", " ");
      const offered = Object.fromEntries([["-", "Skip"], ...known.map((each) => [each, each])]);
      if (["items", "users"].includes(options.kind)) offered[known.includes(role) || role === "-" ? feature : role] ??= "feature";
      const onchange = ({ target: { value } }) => {
        const chosen = roles.map((other, place) => (place === at ? value : other === value ? "-" : other));
        return change({ columns: chosen.join(","), header: options.kind === "ratings" ? "" : `${Boolean(header)}` });
      };
      const picker = choice(offered, role, { onchange, disabled: fixed, "aria-label": `Column ${at + 1} is` });
      return [picker, h("small", {}, header?.[at])];
    });
    return rows.length > 0 && table("The first rows", pickers, rows);
  }

  function actions({ problem }) {
    if (problem) return h("p", { class: "problem", role: "alert" }, problem);
    return h(
      "div",
      { class: "row" },
      h("button", { class: "primary", onclick: () => run(false) }, "Import"),
      h("button", { onclick: () => run(true) }, "Check without storing"),
    );
  }

  async function run(dry) {
    const [bar, stage] = [h("progress", { max: 1, value: 0, "aria-label": "Progress" }), note("Uploading")];
    const controls = [...page.querySelectorAll("button, select, input")].filter((control) => !control.disabled);
    for (const control of controls) control.disabled = true;
    fill(outcome, card(dry ? "Checking" : "Importing", bar, stage));
    try {
      const summary = await importFile(file, { ...options, dry_run: dry }, (name, share) => {
        bar.value = share;
        fill(stage, name);
      });
      const next = !dry && h("a", { class: "button primary", href: link("explore") }, "Explore the lists");
      fill(outcome, card(dry ? "Checked, and nothing was stored" : "Imported", summaryOf(summary), next));
      if (next) next.focus();
    } catch (error) {
      fill(outcome, card("The import stopped", h("p", { class: "problem", role: "alert" }, error.message)));
    } finally {
      for (const control of controls) control.disabled = false;
    }
  }

  function take(chosen) {
    file = chosen ?? file;
    fill(reading, file && note(`Reading ${file.name}…`));
    return change({ name: file?.name, columns: "", header: "", sheet: "" });
  }

  const setting = (name) => ({ onchange: ({ target }) => change({ [name]: target.value.trim() }) });
  const drop = h(
    "label",
    {
      class: "drop",
      ondragover: (event) => event.preventDefault(),
      ondrop: (event) => (event.preventDefault(), take(event.dataTransfer.files[0])),
    },
    h("b", {}, "Drop a file here, or choose one"),
    h("span", {}, "CSV, TSV, Excel, JSON Lines or Parquet; gzipped or zipped; or a MovieLens zip"),
    h("input", { type: "file", class: "unseen", onchange: ({ target }) => take(target.files[0]) }),
  );
  const skipping = h("input", { type: "checkbox", onchange: ({ target }) => change({ skip_bad_rows: target.checked }) });
  fill(
    page,
    h("h1", {}, "Import"),
    card(
      "File",
      drop,
      h(
        "div",
        { class: "row" },
        field("It holds", choice(KINDS, "ratings", { onchange: ({ target }) => change({ kind: target.value, columns: "", header: "" }) })),
        field("Dates", choice(DATE_ORDERS, "", setting("date_order"))),
        field("Encoding", h("input", { placeholder: "utf-8", size: 9, ...setting("encoding") })),
        field("Sheet", h("input", { placeholder: "the only one", size: 9, ...setting("sheet") })),
        field("Scale", h("input", { placeholder: "1:5", size: 9, ...setting("scale") })),
        h("label", { class: "check" }, skipping, "Skip bad rows"),
      ),
    ),
    reading,
    outcome,
  );
}
