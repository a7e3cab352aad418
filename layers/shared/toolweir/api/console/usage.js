// The usage view: the account's standing, and its model calls by day and by model.

import { call } from "./api.js";
import { barChart } from "./chart.js";
import { h } from "./dom.js";
import { count, day, dollars, dotted, number } from "./format.js";
import { emptyState, field, heading, outlet, select, table } from "./parts.js";

const DAY_MS = 86_400_000;
const IDLE_DAY = { requests: 0, prompt_tokens: 0, completion_tokens: 0, cost_micro_usd: "0" };

const costOf = (row) => Number(row.cost_micro_usd);
const tokensOf = (row) => row.prompt_tokens + row.completion_tokens;
const SPEND = { title: "Model spend", amountOf: costOf, written: dollars };
const TOKENS = { title: "Tokens", amountOf: tokensOf, written: number };

export function usageView() {
  const report = outlet();
  const period = select("days", [7, 30, 90].map((days) => [days, `Last ${days} days`]));
  const load = () => report.load("Loading usage", (signal) => usage(Number(period.value), signal));
  period.value = 30;
  period.onchange = load;
  const top = heading("Usage", null, field("Period", period));
  return { element: h("section.wide", top, report.element), enter: load };
}

async function usage(length, signal) {
  const now = Date.now();
  const days = Array.from({ length }, (_, index) =>
    new Date(now - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const grouped = async (group) => {
    const query = new URLSearchParams({ from: days[0], to: days.at(-1), group_by: group });
    return (await call(`v1/usage?${query}`, { signal })).data;
  };
  const [balance, byDay, byModel] = await Promise.all([
    call("v1/balance", { signal }),
    grouped("day"),
    grouped("model"),
  ]);
  if (byDay.length === 0) {
    const about = "Chats and runs are counted here, by day and by model.";
    return [tiles(balance, byDay), emptyState("usage", "No model calls in this period", about)];
  }
  // A free model would leave the chart of spend empty.
  const { title, amountOf, written } = byDay.some(costOf) ? SPEND : TOKENS;
  const bars = days.map((date) => barOf(date, byDay.find((row) => row.key === date), amountOf));
  const titles = ["Model", "Calls", "Errors", "Tokens in", "Tokens out", "Cost"];
  return [
    tiles(balance, byDay),
    barChart(`${title} by day (UTC)`, bars, written),
    h("div.card.figures", table("Usage by model", titles, byModel.map(modelRow))),
  ];
}

function tiles(balance, rows) {
  const total = (name) => rows.reduce((sum, row) => sum + Number(row[name]), 0);
  const tile = (label, value, note) => h("div.card", h("dt", label), h("dd", value), h("dd.muted", note));
  const { metered, daily_cap_micro_usd: cap, held_micro_usd: held } = balance;
  return h(
    "dl.tiles",
    tile("Model spend", dollars(total("cost_micro_usd")), count(total("requests"), "call")),
    tile(
      "Tokens",
      number(total("prompt_tokens") + total("completion_tokens")),
      `${number(total("completion_tokens"))} written`,
    ),
    metered
      ? tile("Balance", dollars(balance.balance_micro_usd), `${dollars(held)} on hold`)
      : tile("Balance", "Unmetered", "no prepaid limit"),
    metered &&
      tile("Free tool calls", number(balance.free_calls_remaining), `renews on ${day(balance.free_calls_reset_at)}`),
    cap !== null && tile("Today", dollars(balance.spent_today_micro_usd), `of a ${dollars(cap)} cap`),
  );
}

function barOf(date, row = IDLE_DAY, amountOf) {
  const figures = [dollars(costOf(row)), count(row.requests, "call"), count(tokensOf(row), "token")];
  return { label: day(date), amount: amountOf(row), caption: dotted(day(date), ...figures) };
}

const modelRow = (row) => [
  row.key,
  ...[row.requests, row.errors, row.prompt_tokens, row.completion_tokens].map(number),
  dollars(costOf(row)),
];
