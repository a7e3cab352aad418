// The pieces that every view is made of.

import { fill, h, icon } from "./dom.js";
import { dollars, duration } from "./format.js";

const COPIED_MS = 2000;

export const brand = () =>
  h("span.brand", h("img", { src: "console/icon.svg", alt: "" }), "toolweir");

export const heading = (title, about, ...actions) =>
  h("header.heading", h("div", h("h1", { tabindex: -1 }, title), about && h("p", about)), actions);

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);

/** Browsers open the clipboard only to pages on HTTPS or on this machine. */
export function copyButton(text) {
  const copy = h("button.copy", { type: "button", hidden: !isSecureContext, "aria-live": "polite" });
  copy.onclick = async () => {
    fill(copy, await navigator.clipboard.writeText(text).then(() => "Copied", () => "Not copied"));
    setTimeout(() => fill(copy, "Copy"), COPIED_MS);
  };
  return fill(copy, "Copy");
}

export const field = (label, control) => h("label.field", h("span", label), control);

/** `options` are pairs of a value and its label. */
export const select = (name, options) =>
  h("select", { name }, options.map(([value, label]) => h("option", { value }, label)));

/** `onSubmit` is given the form's values by name, trimmed. */
export function form(selector, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    const entries = [...new FormData(event.target)];
    onSubmit(Object.fromEntries(entries.map(([name, value]) => [name, value.trim()])));
  };
  return h(selector, { onsubmit }, children);
}

export const badge = (state, label = state) => h("span.badge", { "data-state": state }, label);

export const emptyState = (iconName, title, ...about) =>
  h("div.empty", icon(iconName), h("h2", title), h("p", about));

export const loading = (label) => h("p.loading", { role: "status" }, label);

export const notice = (...text) => h("p.notice", text);

export function problem(error, retry) {
  const wait = error.retryAfter > 0 && ` Wait ${duration(error.retryAfter * 1000)}.`;
  const text = h("p", error.message, wait);
  return h("div.problem", { role: "alert" }, text, retry && button("Try again", retry));
}

export function spendMeter({ cost_micro_usd: cost, ceiling_micro_usd: ceiling }) {
  const share = ceiling ? Math.min(cost / ceiling, 1) : 1;
  const bar = h("span.meter", h("span", { style: `width: ${share * 100}%` }));
  bar.classList.toggle("high", share > 0.8);
  const words = h("span", h("strong", dollars(cost)), ` of ${dollars(ceiling)} ceiling`);
  return h("span.spend", bar, words);
}

export function table(caption, titles, rows) {
  const head = h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title))));
  const body = h("tbody", rows.map((row) => h("tr", row.map((cell) => h("td", cell)))));
  const region = { tabindex: 0, role: "region", "aria-label": caption };
  return h("div.scrolls", region, h("table", head, body));
}

/** An area that shows the latest thing asked of it: loading, then its nodes or its failure. */
export function outlet(...initial) {
  const element = h("div.outlet", initial);
  let latest;
  async function load(label, nodes) {
    latest?.abort();
    const { signal } = (latest = new AbortController());
    fill(element, loading(label));
    const shown = await nodes(signal).catch((error) => problem(error, () => load(label, nodes)));
    if (!signal.aborted) fill(element, shown);
  }
  return { element, load };
}
