// Numbers, times and addresses as people read them.

import { webAddress } from "./dom.js";

const CENTS = { minimumFractionDigits: 2, maximumFractionDigits: 2 };
const MOMENT = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const number = (amount) => amount.toLocaleString("en");

export const count = (amount, one, many = `${one}s`) =>
  `${number(amount)} ${amount === 1 ? one : many}`;

/** Under a dollar, three significant digits: a call often costs less than a cent. */
export function dollars(microUsd) {
  const usd = microUsd / 1e6;
  const short = usd.toLocaleString("en", { maximumSignificantDigits: 3 });
  return `$${usd < 1 && short.length > "0.00".length ? short : usd.toLocaleString("en", CENTS)}`;
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor((ms % 60_000) / 1000)} s`;
}

export const between = (first, last) => duration(Math.max(0, new Date(last) - new Date(first)));

export const moment = (timestamp) => new Date(timestamp).toLocaleString("en", MOMENT);

export const day = (date) =>
  new Date(date).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const hostOf = (address) =>
  webAddress(address) ? new URL(address).hostname.replace(/^www\./, "") : address;

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
