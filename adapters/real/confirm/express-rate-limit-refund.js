import { setTimeout as sleep } from "node:timers/promises";
import { MemoryStore } from "express-rate-limit";
import { conclude } from "./support.js";

const WINDOW_MS = 60_000;

const store = new MemoryStore();
store.init(/** @type {import("express-rate-limit").Options} */ ({ windowMs: WINDOW_MS }));
await store.decrement("a");
await sleep(50);
const firstHitAt = Date.now();
const { resetTime } = await store.increment("a");
const length = Number(resetTime) - firstHitAt < WINDOW_MS ? "a short window" : "a whole window";
conclude({ right: "a whole window", faulty: "a short window", observed: length });
