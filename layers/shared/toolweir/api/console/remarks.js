// A search's `notes` and `degraded` codes in words. An unknown code is shown as it is.

import { count } from "./format.js";

const LEFT_OUT = new Map([
  ["domain", "on other sites"],
  ["date", "undated or outside the dates"],
  ["operator", "not matching the query's operators"],
  ["rules", "closed by a rule"],
  ["unreadable", "that could not be read"],
  ["placeholder", "with no real content"],
  ["off_topic", "not about the query"],
  ["unchecked", "still loading when time ran out"],
]);
const FAULTS = new Map([
  ["error", "failed"],
  ["timeout", "ran out of time"],
  ["throttled", "was over its rate limit"],
  ["resting", "is resting after earlier failures"],
]);
const STAGES = new Map([
  ["verify", "Checking the pages"],
  ["rerank", "Reranking"],
]);

export function noteInWords(note) {
  const [, amount, reason] = /^\w+:(\d+)_(\w+)$/.exec(note) ?? [];
  if (LEFT_OUT.has(reason)) return `Left out ${count(Number(amount), "page")} ${LEFT_OUT.get(reason)}.`;
  if (note === "cache:not_stored") return "A source forbids caching, so this answer was not kept.";
  return note.replace(/^web:no_source (.*)/, "No source for the whole web is set up $1.");
}

export function faultInWords(code) {
  const [name, fault] = code.split(":");
  if (!FAULTS.has(fault)) return code;
  return `${STAGES.get(name) ?? `The source ${name}`} ${FAULTS.get(fault)}.`;
}
