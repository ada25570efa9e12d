import { call, get, post } from "./api.js";
import { MEMBERS, TRAINABLE, learningCurves } from "./charts.js";
import { card, choice, count, field, figure, fill, h, latest, note, percent, showAlert, table } from "./dom.js";

const isOpen = (job) => ["queued", "running"].includes(job.status);

function story(job) {
  if (job.status === "queued") return "Waiting for a trainer.";
  if (job.status === "running") return `Training: ${percent(job.progress)}.`;
  if (job.status === "succeeded") return `Made version ${job.version}, ${job.activated ? "which went live." : `which was held back. ${job.reason}`}`;
  return job.status === "failed" ? `Failed. ${job.error}` : "Cancelled.";
}

export default async function models(page) {
  const [training, versions] = [h("div"), h("div")];
  const shown = new Map();

  /** Redraw only what has changed, so that polling disturbs no reader. */
  function draw(node, data, content) {
    if (shown.get(node) !== JSON.stringify(data)) fill(node, content(data));
    shown.set(node, JSON.stringify(data));
  }

  const refresh = latest(
    () => Promise.all([get("admin/jobs"), get("admin/models")]),
    ([{ jobs }, { models: known }]) => {
      const open = jobs.filter(isOpen).reverse();
      draw(training, open.length ? open : jobs.slice(0, 1), (some) => some.map(jobCard));
      draw(versions, known.reverse(), versionsCard);
    },
  );
  const acting = (action) => async (event) => {
    event.preventDefault();
    showAlert();
    await action();
    await refresh();
  };

  function jobCard(job) {
    const cancel = h("button", { onclick: acting(() => call("DELETE", `admin/jobs/${job.id}`)) }, "Cancel");
    return card(
      `Job ${job.id}`,
      h("div", { class: "heading" }, h("p", { class: job.status === "failed" && "problem" }, story(job)), isOpen(job) && cancel),
      job.left_out.map((sentence) => h("p", { class: "problem" }, sentence)),
      isOpen(job) && h("progress", { max: 1, value: job.progress, "aria-label": "Progress" }),
      Object.keys(job.curves ?? {}).length > 0 && [learningCurves(job.curves), note("RMSE on held-out ratings, as training goes on.")],
    );
  }

  function versionsCard(known) {
    if (!known.length) return card("Versions", note("There are none yet, so the starter model answers."));
    const active = known.find((model) => model.active)?.version;
    const rows = known.map(({ version, created_at: made, members, metrics }) => {
      const verb = version < active ? "Roll back to" : "Activate";
      const errors = metrics.held_out_rmse ?? {};
      return [
        h("b", {}, version),
        version === active
          ? h("span", { class: "pill" }, "Active")
          : h("button", { onclick: acting(() => post(`admin/models/${version}/activate`)) }, `${verb} ${version}`),
        made.slice(0, 16).replace("T", " "),
        metrics.ratings ? count(metrics.ratings) : "–",
        h("b", {}, figure(errors.auto)),
        [
          ...members.map((member) => h("small", {}, `${MEMBERS[member]} ${figure(errors[member])}`)),
          ...(metrics.left_out ?? []).map((sentence) => h("div", { class: "prose problem" }, sentence)),
        ],
        h("div", { class: "prose" }, metrics.gate ? [h("b", {}, metrics.gate.passed ? "Passed. " : "Held back. "), metrics.gate.reason] : "Not compared: it came from a command."),
      ];
    });
    return card("Versions", table("Versions", ["Version", "State", "Made (UTC)", "Ratings", "Held-out RMSE", "Members", "Gate"], rows));
  }

  const alone = Object.entries(TRAINABLE).map(([name, label]) => [name, `${label} only`]);
  const model = choice({ auto: "Everything", ...Object.fromEntries(alone) }, "auto", {});
  const budget = h("input", { type: "number", min: 1, placeholder: "by the data's size" });
  const onsubmit = acting(() => post("admin/retrain", { model: model.value, budget_seconds: budget.valueAsNumber || null }));
  await refresh();
  fill(
    page,
    h("h1", {}, "Models"),
    card(
      "Retrain",
      h("form", { class: "row", onsubmit }, field("Train", model), field("Budget in seconds", budget), h("button", { class: "primary" }, "Retrain")),
      note("The new version goes live only if it is no worse than the active one."),
    ),
    training,
    versions,
  );
  let failing = false;
  async function poll() {
    if (!page.isConnected) return;
    const failure = await refresh().catch((error) => error);
    if (failure || failing) showAlert(failure?.message);
    failing = Boolean(failure);
    setTimeout(poll, 1000);
  }
  setTimeout(poll, 1000);
}
