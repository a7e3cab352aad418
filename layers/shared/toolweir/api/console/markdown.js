// The Markdown that models and extracted pages use, as DOM nodes. HTML in it stays text.

import { h } from "./dom.js";
import { inline } from "./inline.js";
import { table } from "./parts.js";

const MAX_DEPTH = 8;
const FENCE = /^ {0,3}(`{3,}|~{3,})[^`]{0,200}$/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,200} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const DIVIDER_CELL = /^:?-+:?$/;

// A test of the line at `at`, and a reader that gives the block's node and the line after it.
const BLOCKS = [
  [(lines, at) => FENCE.test(lines[at]), fenced],
  [(lines, at) => HEADING.test(lines[at]), heading],
  [(lines, at) => RULE.test(lines[at]), (lines, at) => [h("hr"), at + 1]],
  [(lines, at) => QUOTE.test(lines[at]), quote],
  [(lines, at) => ITEM.test(lines[at]), list],
  [startsTable, grid],
];

export const markdown = (text) => h("div.prose", blocks(text.split(/\r\n?|\n/), 0));

export const plainWords = (text) =>
  [...markdown(text).querySelectorAll("p, pre, th, td, h3, h4, h5, h6")]
    .map((block) => block.textContent)
    .join(" ");

function blocks(lines, depth) {
  if (depth > MAX_DEPTH) return h("p", lines.join("\n"));
  const nodes = [];
  for (let at = 0; at < lines.length; ) {
    const read = lines[at].trim() ? (readerAt(lines, at) ?? paragraph) : blank;
    const [node, next] = read(lines, at, depth);
    nodes.push(node);
    at = next;
  }
  return nodes;
}

const readerAt = (lines, at) => BLOCKS.find(([starts]) => starts(lines, at))?.[1];

const blank = (lines, at) => [null, at + 1];

/** The first line from `at` on that does not belong. */
function endOf(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at += 1;
  return at;
}

function paragraph(lines, at) {
  const end = endOf(lines, at + 1, (line, index) => line.trim() && !readerAt(lines, index));
  return [h("p", inline(lines.slice(at, end).join("\n").trim())), end];
}

function fenced(lines, at) {
  const fence = FENCE.exec(lines[at])[1];
  const end = endOf(lines, at + 1, (line) => !line.trim().startsWith(fence));
  return [h("pre", { tabindex: 0 }, h("code", lines.slice(at + 1, end).join("\n"))), end + 1];
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]);
  // The first two levels are the console's own.
  return [h(`h${Math.min(marks.length + 2, 6)}`, inline(text)), at + 1];
}

function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const quoted = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", blocks(quoted, depth + 1)), end];
}

function list(lines, at, depth) {
  const start = ITEM.exec(lines[at])[2];
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[2] === !start; ) {
    const indent = " ".repeat(item[1].length + 2);
    const end = endOf(lines, at + 1, (line) => !line.trim() || line.startsWith(indent));
    const margin = new RegExp(`^ {0,${item[0].length}}`);
    const rest = lines.slice(at + 1, end).map((line) => line.replace(margin, ""));
    items.push(h("li", blocks([lines[at].slice(item[0].length), ...rest], depth + 1)));
    at = end;
  }
  return [start ? h("ol", { start }, items) : h("ul", items), at];
}

const cells = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());

function startsTable(lines, at) {
  const hasBars = lines[at].includes("|") && lines[at + 1]?.includes("|");
  return hasBars && cells(lines[at + 1]).every((cell) => DIVIDER_CELL.test(cell));
}

function grid(lines, at) {
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  // A cell has no other way to hold a line break.
  const row = (line) => cells(line).map((cell) => inline(cell.replace(/<br ?\/?>/gi, "\n")));
  return [table("Table", row(lines[at]), lines.slice(at + 2, end).map(row)), end];
}
