// Runs a store in workerd, Cloudflare's runtime, on loopback.

import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, statfsSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Miniflare } from "miniflare";

/** Each Durable Object has files of its own. A disk may take longer to delete thousands than the harness waits. */
function scratch() {
  const memory = "/dev/shm";
  if (process.env.TMPDIR || !existsSync(memory)) return tmpdir();
  const { bavail, bsize } = statfsSync(memory);
  return bavail * bsize >= 2 ** 30 ? memory : tmpdir();
}

/**
 * @param {string | URL} store a module that exports `hit`, and imports no other file
 * @param {object} bindings Miniflare's options for what the store expects in `env`
 */
export async function start(store, bindings) {
  /** @type {(path: string, file: string | URL) => { type: "ESModule", path: string, contents: string }} */
  const load = (path, file) => ({ type: "ESModule", path, contents: readFileSync(file, "utf8") });
  const modules = [load("worker.js", new URL("worker.js", import.meta.url)), load("store.js", store)];

  // `dispose` does not wait for Miniflare's files to go, so they are put where they can be removed at exit.
  const folder = mkdtempSync(join(scratch(), "ratetwin-miniflare-"));
  process.env.TMPDIR = folder;
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));

  const miniflare = new Miniflare({
    ...bindings,
    modules,
    compatibilityDate: "2026-04-26",
    host: "127.0.0.1",
    // Otherwise it fetches a sample `request.cf` from Cloudflare.
    cf: false,
    telemetry: { enabled: false },
    outboundService: () => new Response("this Worker has no network", { status: 502 }),
  });
  const url = await miniflare.ready;
  // `dispatchFetch` connects anew for each call, which is far slower. An idle connection is given up early,
  // so that workerd never closes one just as a call takes it.
  const agent = new Agent({ keepAlive: true, timeout: 1_000 });

  return {
    miniflare,
    /** @param {[key: string, windowMs: number, now?: number]} call */
    async hit(...call) {
      const sent = request(url, { method: "POST", agent }).end(JSON.stringify(call));
      const [response] = await once(sent, "response");
      const body = await text(response);
      if (response.statusCode !== 200) throw new Error(body);
      return /** @type {{ count: number, reset_at: number }} */ (JSON.parse(body));
    },
    cleanup: () => miniflare.dispose(),
  };
}
