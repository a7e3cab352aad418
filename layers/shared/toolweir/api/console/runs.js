// The runs view: the latest runs and a form to start one, or one run by its id.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { agentOptions, ceilingHeader, promptBox } from "./options.js";
import { badge, button, emptyState, form, heading, outlet, problem } from "./parts.js";
import { factsOf, runPage } from "./run.js";

const LISTED = 50;

export function runsView() {
  const element = h("section.wide");
  const list = outlet();
  const trouble = h("div");
  const box = promptBox("Task", "Give an agent a task to do in the background");
  const options = agentOptions();
  let isStarting = false;

  async function start({ text, model, ceiling }) {
    if (!text || isStarting) return;
    isStarting = true;
    fill(trouble);
    try {
      const asked = { body: { task: text, model }, headers: ceilingHeader(ceiling) };
      location.hash = `runs/${(await call("v1/agents/runs", asked)).id}`;
      box.value = "";
    } catch (error) {
      fill(trouble, problem(error));
    }
    isStarting = false;
  }

  const refresh = () =>
    list.load("Loading runs", async (signal) =>
      listed((await call(`v1/agents/runs?limit=${LISTED}`, { signal })).data),
    );
  const controls = h("div.controls", options.fields, h("button.primary", "Start"));
  const overview = [
    heading("Runs", null, button("Refresh", refresh)),
    options.warning,
    form("form.composer", start, box, controls),
    trouble,
    list.element,
  ];
  return {
    element,
    enter(id, signal) {
      fill(element, id ? runPage(id, signal) : overview);
      if (!id) refresh();
    },
  };
}

function listed(runs) {
  if (runs.length === 0) {
    return emptyState("runs", "No runs yet", "Chats, runs and research jobs appear here, step by step.");
  }
  const row = (run) => {
    const words = h("span", h("span.title", run.task || "No task"), h("span.muted", factsOf(run)));
    return h("li", h("a", { href: `#runs/${run.id}` }, words, badge(run.status)));
  };
  return h("ol.card.runs", { "aria-label": "Latest runs" }, runs.map(row));
}
