// Follows a run. Its stream says when there is news; only then are the run and its steps read.

import { Failure, call, frames, request } from "./api.js";

// Two requests each time, so at most a third of a new key's 120 a minute.
const REFRESH_MS = 3000;
const MAX_FAILURES = 3;

export const hasEnded = (run) => !["queued", "running"].includes(run.status);

const pathOf = (id) => `v1/agents/runs/${encodeURIComponent(id)}`;

export async function cancelRun(id) {
  try {
    await call(`${pathOf(id)}/cancel`, { body: {} });
  } catch (error) {
    // It ended by itself meanwhile.
    if (error.status !== 404) throw error;
  }
}

/** Calls `show(run, steps)`, with the oldest step first, until the run has ended. */
export async function watchRun(id, show, signal) {
  for (let failures = 0; ; ) {
    try {
      for await (const [run, steps] of changes(pathOf(id), signal)) {
        failures = 0;
        show(run, steps);
        if (hasEnded(run)) return;
      }
    } catch (error) {
      const mayPass = error instanceof Failure && [0, 429, 502, 503, 504].includes(error.status);
      if (!mayPass || ++failures === MAX_FAILURES) throw error;
      await pause(Math.min(error.retryAfter, 60) * 1000);
    }
    await pause(REFRESH_MS);
  }
}

/** The run as it stands, then again after each burst of steps, for as long as one stream lasts. */
async function* changes(path, signal) {
  const read = async () => {
    // In this order, so that a run that has ended comes with all of its steps.
    const run = await call(path, { signal });
    return [run, (await call(`${path}/steps`, { signal })).steps.reverse()];
  };
  const [run, steps] = await read();
  yield [run, steps];
  const headers = steps.length ? { "last-event-id": steps.at(-1).seq } : {};
  const stream = await request(`${path}/stream`, { headers, signal });
  let news = Promise.withResolvers();
  let isOpen = true;
  const closed = (async () => {
    for await (const _ of frames(stream)) news.resolve();
  })().finally(() => (isOpen = false));
  while (isOpen) {
    await Promise.race([closed, Promise.all([news.promise, pause(REFRESH_MS)])]);
    news = Promise.withResolvers();
    if (isOpen) yield await read();
  }
  await closed;
  yield await read();
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
