// A bar chart. The arrow keys and the pointer read out one bar at a time.

import { fill, h } from "./dom.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** `bars` are `{label, amount, caption}`; `written` words an amount on the scale. */
export function barChart(title, bars, written) {
  const top = roundedUp(Math.max(...bars.map((bar) => bar.amount), 2));
  const readout = h("p.muted", { role: "status" });
  const columns = bars.map(({ amount }, index) => {
    const bar = amount > 0 && h("span", { style: `height: ${(amount / top) * 100}%` });
    return h("div", { onpointerenter: () => choose(index) }, bar);
  });
  let chosen = 0;

  function choose(index) {
    columns[chosen].classList.remove("chosen");
    chosen = Math.min(Math.max(index, 0), bars.length - 1);
    columns[chosen].classList.add("chosen");
    fill(readout, bars[chosen].caption);
  }

  function onkeydown(event) {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    choose(chosen + MOVES[event.key]);
  }

  choose(bars.length - 1);
  const plot = { tabindex: 0, role: "group", "aria-label": `${title}; use the arrow keys`, onkeydown };
  const ticks = [0, Math.floor(bars.length / 2), -1].map((at) => h("span", bars.at(at).label));
  return h(
    "figure.card.chart",
    h("figcaption", h("h2", title), readout),
    h("div.scale", [top, top / 2, 0].map((amount) => h("span", written(amount)))),
    h("div.plot", plot, columns),
    h("div.ticks", ticks),
  );
}

function roundedUp(amount) {
  const unit = 10 ** Math.floor(Math.log10(amount));
  return [1, 2, 4, 6, 8, 10].find((step) => step * unit >= amount) * unit;
}
