// One run: its state, spend, steps and answer, live until it ends.

import { cite } from "./citations.js";
import { fill, h } from "./dom.js";
import { between, count, dotted, moment } from "./format.js";
import { markdown } from "./markdown.js";
import { badge, button, copyButton, heading, loading, problem, spendMeter } from "./parts.js";
import { Timeline } from "./timeline.js";
import { cancelRun, hasEnded, watchRun } from "./watch.js";

export function runPage(id, signal) {
  const overview = h("div.card.flow", { hidden: true });
  const [task, facts, trouble] = [h("p.task", { tabindex: 0 }), h("div.facts"), h("div")];
  const ending = h("div.flow", loading("Loading the run"));
  const timeline = new Timeline();
  const cancel = button("Cancel run", () =>
    cancelRun(id).catch((error) => fill(trouble, problem(error))),
  );
  cancel.hidden = true;
  overview.append(task, facts);

  function show(run, steps) {
    overview.hidden = false;
    cancel.hidden = hasEnded(run);
    task.textContent ||= run.task;
    fill(facts, badge(run.status), spendMeter(run), h("span.muted", factsOf(run)));
    timeline.show(steps, run.started_at ?? run.created_at);
    if (hasEnded(run)) timeline.end();
    fill(ending, hasEnded(run) ? endingOf(run) : loading("Working"));
  }

  function watch() {
    fill(trouble);
    watchRun(id, show, signal).catch((error) => {
      fill(ending);
      fill(trouble, problem(error, error.status !== 404 && watch));
    });
  }

  watch();
  const top = heading("Run", h("a", { href: "#runs" }, "All runs"), cancel);
  return [top, trouble, overview, timeline.element, ending];
}

export const factsOf = (run) =>
  dotted(
    run.kind,
    run.model,
    count(run.step_count, "step"),
    run.finished_at && between(run.started_at ?? run.created_at, run.finished_at),
    moment(run.created_at),
  );

function endingOf(run) {
  if (run.error) return problem({ message: run.error });
  if (run.status === "cancelled") return h("p.muted", "The run was cancelled.");
  const top = h("header.heading", h("h2", "Answer"), copyButton(run.result));
  const answer = h("article.card.flow", top, markdown(run.result));
  answer.append(...cite(answer, run.annotations, run.unread_links).filter(Boolean));
  return answer;
}
