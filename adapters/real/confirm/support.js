// A confirmation calls the library directly, on the real clock, with no harness and no helper
// package. It prints what it saw, and exits with 0 only if that is the fault.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { RedisStore } from "rate-limit-redis";
import { RateLimiterDynamo } from "rate-limiter-flexible";
import { connectDynamoDb } from "../shared/dynamodb-client.js";
import { connectRedis } from "../shared/redis-client.js";

/**
 * @template T
 * @param {{ right: T, faulty: T, observed: T }} outcome
 */
export function conclude({ right, faulty, observed }) {
  console.log("right:", right, "observed:", observed);
  process.exit(isDeepStrictEqual(observed, faulty) ? 0 : 1);
}

function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "ratetwin-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/**
 * Starts a server that ends with this process, and returns its first line that matches `ready`.
 * @param {string} program
 * @param {string[]} args
 * @param {RegExp} ready
 */
async function startServer(program, args, ready) {
  const server = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  process.on("exit", () => server.kill("SIGKILL"));
  await once(server, "spawn");
  for await (const line of createInterface(server.stdout)) if (ready.test(line)) return line;
  throw new Error(`${program} did not start`);
}

/** A client of a Redis of its own. */
export async function ownRedis() {
  const folder = scratchFolder();
  const socket = join(folder, "redis.sock");
  const args = ["--port", "0", "--unixsocket", socket, "--dir", folder, "--save", ""];
  await startServer("redis-server", args, /ready to accept connections/i);
  return connectRedis(socket);
}

/**
 * rate-limit-redis on a Redis of its own.
 * @param {number} windowMs
 */
export async function redisStore(windowMs) {
  const client = await ownRedis();
  const store = new RedisStore({
    sendCommand: (command, ...args) =>
      /** @type {Promise<import("rate-limit-redis").RedisReply>} */ (client.call(command, ...args)),
  });
  await store.init(/** @type {import("express-rate-limit").Options} */ ({ windowMs }));
  return { client, store };
}

/**
 * rate-limiter-flexible on a DynamoDB mock of its own.
 * @param {{ points: number, duration: number }} options
 * @param {object} faults the contents of the mock's faults file
 * @returns {Promise<RateLimiterDynamo>}
 */
export async function dynamoLimiter(options, faults) {
  const file = join(scratchFolder(), "faults.json");
  writeFileSync(file, JSON.stringify(faults));
  const args = ["mock", "--port", "0", "--faults", file];
  const storeClient = connectDynamoDb(
    await startServer(process.env.RATETWIN_BIN || "ratetwin", args, /^http/),
  );
  return new Promise((resolve, reject) => {
    const limiter = new RateLimiterDynamo({ storeClient, ...options }, (error) =>
      error ? reject(error) : resolve(limiter),
    );
  });
}
