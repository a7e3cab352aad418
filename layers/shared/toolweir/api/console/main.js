// The console's frame: the key, the navigation, and which view the address names.

import { call, key } from "./api.js";
import { chatView } from "./chat.js";
import { fill, h, icon, isTouchScreen } from "./dom.js";
import { fetchView } from "./fetch.js";
import { brand, button, loading, problem } from "./parts.js";
import { runsView } from "./runs.js";
import { searchView } from "./search.js";
import { signIn } from "./signin.js";
import { usageView } from "./usage.js";

// A view is `{element, entry?, enter?(argument, signal)}`. It is made on its first visit and then
// kept, so a chat goes on while another view is shown. `entry` is its main field.
const VIEWS = new Map([
  ["chat", { title: "Chat", icon: "chat", make: chatView }],
  ["search", { title: "Search", icon: "search", make: searchView }],
  ["fetch", { title: "Fetch", icon: "page", make: fetchView }],
  ["runs", { title: "Runs", icon: "runs", make: runsView }],
  ["usage", { title: "Usage", icon: "usage", make: usageView }],
]);

export async function start() {
  if (!key.get()) return signIn(connect);
  fill(document.body, h("main.signin", loading("Connecting")));
  try {
    await connect(key.get());
  } catch (error) {
    if (!key.get()) return signIn(connect, error);
    const other = button("Use another key", signOut);
    fill(document.body, h("main.signin", brand(), problem(error, start), other));
  }
}

async function connect(secret) {
  key.set(secret);
  const { account } = await call("v1/balance").catch((error) => {
    if (error.status === 401) key.forget();
    throw error;
  });
  const leave = openConsole(account);
  const onRefusal = ({ detail }) => {
    leave();
    key.forget();
    signIn(connect, detail);
  };
  addEventListener("keyrefused", onRefusal, { once: true });
}

function signOut() {
  key.forget();
  location.reload();
}

/** Returns a function that stops following the address. */
function openConsole(account) {
  const main = h("main");
  const made = new Map();
  const links = [...VIEWS].map(([name, view]) =>
    h("a", { href: `#${name}` }, icon(view.icon), view.title),
  );
  let visit;

  function view(name) {
    if (!made.has(name)) made.set(name, VIEWS.get(name).make(readPage));
    return made.get(name);
  }

  // Not through the address: a link from elsewhere must not be able to spend money.
  function readPage(url) {
    history.pushState(null, "", "#fetch");
    navigate();
    view("fetch").read(url);
  }

  function navigate() {
    const [named, argument] = location.hash.slice(1).split("/");
    const name = VIEWS.has(named) ? named : "chat";
    const { element, entry, enter } = view(name);
    visit?.abort();
    visit = new AbortController();
    fill(main, element);
    enter?.(argument, visit.signal);
    for (const link of links) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    document.title = `${VIEWS.get(name).title} · toolweir`;
    scrollTo(0, 0);
    // On a phone, focusing a field would cover the view with the keyboard.
    const field = !isTouchScreen() && entry;
    (field || element.querySelector("h1")).focus({ preventScroll: true });
  }

  const who = h("div.account", h("span.muted", { title: account }, account), button("Sign out", signOut));
  const side = h("header.side", brand(), h("nav", { "aria-label": "Views" }, links), who);
  fill(document.body, h("div.frame", side, main));
  addEventListener("hashchange", navigate);
  navigate();
  return () => {
    visit.abort();
    removeEventListener("hashchange", navigate);
  };
}
