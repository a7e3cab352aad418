// A sub-agent's card in the chat. The stream and the run both feed it, in either order.

import { describeCall } from "./calls.js";
import { fill, h, icon } from "./dom.js";
import { count, dotted } from "./format.js";
import { plainWords } from "./markdown.js";
import { badge } from "./parts.js";

const FAILURES = new Map([
  ["request_cost_ceiling", "It ran out of money."],
  ["sub_agent_failed", "It gave no answer. The steps say why."],
]);

/** `nth` counts the earlier cards with the same id. */
export function agentCard({ id, role, task }, nth) {
  const state = h("span", badge("running", "working"));
  const preview = h("p.muted.clamped");
  const activity = h("p.activity");
  const head = h("header", icon("agent"), h("strong", role), state);
  let isWorking = true;
  let calls = [];

  function showCalls(steps) {
    calls = steps;
    if (calls.length === 0) return;
    const { verb, subject } = describeCall(calls.at(-1).detail);
    fill(activity, isWorking ? dotted(verb, subject) : count(calls.length, "tool call"));
  }

  function settle(...label) {
    if (isWorking) fill(state, badge(...label));
    isWorking = false;
    showCalls(calls);
  }

  return {
    id,
    nth,
    element: h("li.card", head, h("p.clamped", { title: task }, task), preview, activity),
    showCalls,
    end({ ok, preview: text }) {
      settle(...(ok ? ["completed", "done"] : ["failed"]));
      // Only the words: the preview is cut short, and its links were not checked.
      fill(preview, ok ? plainWords(text) : (FAILURES.get(text) ?? text));
    },
    stop: () => settle("cancelled", "stopped"),
  };
}
