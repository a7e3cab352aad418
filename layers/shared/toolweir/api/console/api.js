// The gateway's API. The key lives in sessionStorage and leaves it only in a header.

const ROOT = new URL("..", import.meta.url);
// Stages of one API share an origin.
const KEY_ITEM = `toolweir key ${ROOT.pathname}`;

export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (secret) => sessionStorage.setItem(KEY_ITEM, secret),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export class Failure extends Error {
  constructor(message, status = 0, retryAfter = 0) {
    super(message);
    Object.assign(this, { status, retryAfter });
  }
}

/** A POST where there is a body. A refused key is announced as the event `keyrefused`. */
export async function request(path, { body, headers, signal } = {}) {
  const reply = await fetch(new URL(path, ROOT), {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    cache: "no-store",
    signal,
    headers: {
      authorization: `Bearer ${key.get()}`,
      "content-type": "application/json",
      "x-codai-client": "toolweir-console",
      ...headers,
    },
  }).catch(lostConnection);
  if (reply.ok) return reply;
  const envelope = await reply.json().catch(() => null);
  const message = envelope?.error?.message ?? `The gateway answered with status ${reply.status}.`;
  const failure = new Failure(message, reply.status, Number(reply.headers.get("retry-after")));
  if (reply.status === 401) dispatchEvent(new CustomEvent("keyrefused", { detail: failure }));
  throw failure;
}

export const call = async (path, options) => (await request(path, options)).json();

/** The JSON frames of an event stream, as `{event, data}`. EventSource cannot send a key. */
export async function* frames(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let event;
  while (true) {
    const { value, done } = await reader.read().catch(lostConnection);
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line === "") event = undefined;
      if (line.startsWith("event: ")) event = line.slice("event: ".length);
      if (!line.startsWith("data: {")) continue;
      const data = JSON.parse(line.slice("data: ".length));
      if (data.error?.message) throw new Failure(data.error.message);
      yield { event, data };
    }
  }
}

function lostConnection(error) {
  if (error.name === "AbortError") throw error;
  throw new Failure("The gateway cannot be reached. Check that it is running, then try again.");
}
