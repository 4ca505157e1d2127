// Checks serve.mjs through the Node helper, as it is and with a fault.
import assert from "node:assert/strict";
import { CheckFailed, check } from "ratetwin-adapter/check";

const options = { seed: 1, cases: 5, timeout: "60s" };
const others = { time: "10m", keepGoing: true, ignore: ["expiry"], save: "kept", args: ["--jobs", "1"] };
const passed = await check(new URL("serve.mjs", import.meta.url), { ...options, ...others });
assert.equal(passed.subjects[0].name, "helped");

const failed = await check([process.execPath, "serve.mjs", "2"], options).catch((error) => error);
assert.ok(failed instanceof CheckFailed && failed.report);
console.log(passed.verdict, failed.verdict);
