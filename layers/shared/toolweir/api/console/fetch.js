// The fetch view: a page as a model would get it.

import { call } from "./api.js";
import { fill, h, webLink } from "./dom.js";
import { count, dotted, duration } from "./format.js";
import { markdown } from "./markdown.js";
import { button, copyButton, emptyState, field, form, heading, notice, outlet, select } from "./parts.js";

const PART_CHARS = 20_000;

export function fetchView() {
  const about = "A web page or PDF comes back as clean Markdown, just as a model would get it.";
  const page = outlet(emptyState("page", "Read a page", about));
  const entry = h("input", {
    name: "url",
    inputmode: "url",
    autocapitalize: "off",
    spellcheck: "false",
    required: true,
    "aria-label": "Address",
    placeholder: "https://example.org/article",
  });
  const focus = h("input", { name: "focus", placeholder: "the whole page" });
  const shown = select("shown", [["formatted", "Formatted"], ["source", "Markdown source"]]);
  shown.onchange = () => page.element.classList.toggle("as-source", shown.value === "source");

  function submit({ url, focus }) {
    const body = { url, focus: focus || undefined, max_chars: PART_CHARS };
    page.load("Reading the page", async (signal) => {
      const reply = await call("v1/tools/fetch", { body, signal });
      return h("article.card.page.flow", pageHeading(reply), part(reply, body));
    });
  }

  const bar = h("div.bar", entry, h("button.primary", "Fetch"));
  const options = h("div.controls", field("Focus on", focus), field("Show", shown));
  const asking = form("form.asking", submit, bar, options);
  return {
    element: h("section", heading("Fetch"), asking, page.element),
    entry,
    read(url) {
      [entry.value, focus.value] = [url, ""];
      asking.requestSubmit();
    },
  };
}

function pageHeading(reply) {
  const facts = dotted(
    reply.byline,
    reply.published_at,
    reply.content_type,
    count(reply.chars, "character"),
    duration(reply.took_ms),
    reply.cached && "from the cache",
  );
  return h(
    "header",
    h("h2", reply.title || "Untitled page"),
    h("p", webLink(reply.final_url, reply.final_url)),
    h("p.muted", { role: "status" }, facts),
  );
}

function part(reply, body) {
  const rest = reply.next_offset
    ? readOn({ ...body, offset: reply.next_offset })
    : reply.truncated && notice("Parts of the page were left out.");
  const text = [markdown(reply.content), h("pre.source", reply.content), copyButton(reply.content)];
  return [reply.content ? text : notice("The page has no text."), rest];
}

function readOn(body) {
  const next = outlet();
  const load = () => {
    next.element.tabIndex = -1;
    next.element.focus();
    next.load("Reading on", async (signal) =>
      part(await call("v1/tools/fetch", { body, signal }), body),
    );
  };
  return fill(next.element, h("p", button("Read on", load)));
}
