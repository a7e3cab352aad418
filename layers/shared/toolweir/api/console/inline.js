// Markdown within a line, as DOM nodes. Every span is bounded, so hostile text stays quick.

import { h, webLink } from "./dom.js";

const MAX_DEPTH = 4;
const ADDRESS = String.raw`(?:[^\s<>()\[\]"\x60]|\([^\s<>()]{0,200}\)){1,2048}`;
const LABEL = String.raw`(?:\\.|[^\\\[\]\n]){0,500}`;
const SENTENCE_MARKS = /[.,;:!?'*_”’»]{1,20}$/;

const wrapped = (tag) => (match, inner) => h(tag, inner(match[1]));

// In order of precedence: a pattern, and the nodes for its match.
const SPANS = [
  [/\\([!-/:-@[-`{-~])/y, (match) => match[1]],
  [/(`{1,3})(?!`)(.{1,2000}?)\1/y, (match) => h("code", match[2])],
  [
    // An image becomes a link: loading it would tell its host what was read.
    new RegExp(String.raw`!?\[(${LABEL})\]\(<?(${ADDRESS})>?(?: "[^"\n]{0,200}")?\)`, "y"),
    (match, inner) => webLink(match[2], inner(match[1] || match[2], false)),
    "link",
  ],
  [new RegExp(`<(https?://${ADDRESS})>`, "iy"), (match) => webLink(match[1], match[1]), "link"],
  [new RegExp(`https?://${ADDRESS}`, "iy"), bareLink, "link"],
  [/\*\*\*(?=[^\s*])(.{1,1000}?)\*\*\*/y, (match, inner) => h("strong", h("em", inner(match[1])))],
  [/\*\*(?=[^\s*])(.{1,1000}?)\*\*(?!\*)/y, wrapped("strong")],
  [/(?<![\p{L}\d_])__(?=[^\s_])(.{1,1000}?)__(?![\p{L}\d])/uy, wrapped("strong")],
  [/\*(?=[^\s*])([^*\n]{0,1000}[^\s*\\])\*/y, wrapped("em")],
  [/(?<![\p{L}\d_])_(?=[^\s_])([^_\n]{0,1000}[^\s_\\])_(?![\p{L}\d])/uy, wrapped("em")],
  [/~~(?=[^\s~])(.{1,1000}?)~~/y, wrapped("del")],
];

export function inline(text, mayLink = true, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const inner = (part, links = mayLink) => inline(part, links, depth + 1);
  const nodes = [];
  let plainFrom = 0;
  for (const { index } of text.matchAll(/[\\`![<*_~]|https?:/gi)) {
    if (index < plainFrom) continue;
    for (const [pattern, build, kind] of SPANS) {
      pattern.lastIndex = index;
      const match = (mayLink || kind !== "link") && pattern.exec(text);
      if (!match) continue;
      nodes.push(text.slice(plainFrom, index), build(match, inner));
      plainFrom = index + match[0].length;
      break;
    }
  }
  return [...nodes, text.slice(plainFrom)];
}

function bareLink([text]) {
  const address = text.replace(SENTENCE_MARKS, "");
  return [webLink(address, address), text.slice(address.length)];
}
