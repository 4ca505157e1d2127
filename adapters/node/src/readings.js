// Node's ways to read the time. They are replaced as this module loads and tell the real time until
// `follow` is called, so that what a later import keeps of them follows the scenario too.

import { syncBuiltinESMExports } from "node:module";
import os from "node:os";

/** @typedef {{ date?: () => number, uptime?: () => number }} Sources both in milliseconds */

/** @type {Sources} */
let sources = {};

/** @param {Sources} given a clock that is left out is real */
export function follow(given) {
  sources = given;
}

function replaceDate() {
  const realNow = Date.now;
  const now = () => (sources.date ?? realNow)();
  // Patched in place, so that a module that holds the real `Date` reads the fake time too.
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    apply: (RealDate) => new RealDate(now()).toString(),
    construct: (RealDate, args, subclass) =>
      Reflect.construct(RealDate, args.length > 0 ? args : [now()], subclass),
  });
  Date.prototype.constructor = Date;
}

function replaceIntl() {
  // Node can be built without it.
  if (!globalThis.Intl) return;
  const { prototype } = Intl.DateTimeFormat;
  const { formatToParts } = prototype;
  const boundFormat = Object.getOwnPropertyDescriptor(prototype, "format")?.get;
  Object.defineProperty(prototype, "format", {
    get() {
      const format = boundFormat?.call(this);
      return (date = Date.now()) => format(date);
    },
  });
  prototype.formatToParts = function (date = Date.now()) {
    return formatToParts.call(this, date);
  };
}

function replaceTemporal() {
  const Temporal = Reflect.get(globalThis, "Temporal");
  if (!Temporal) return;
  const { Now, Instant } = Temporal;
  /** @param {unknown} [zone] */
  const zoned = (zone = Now.timeZoneId()) => Now.instant().toZonedDateTimeISO(zone);
  Now.instant = () => Instant.fromEpochMilliseconds(Date.now());
  Now.zonedDateTimeISO = zoned;
  for (const part of ["DateTime", "Date", "Time"]) {
    Now[`plain${part}ISO`] = (/** @type {unknown} */ zone) => zoned(zone)[`toPlain${part}`]();
  }
}

function replaceMonotonic() {
  /** @type {<T>(real: () => T, fromMs: (ms: number) => T) => () => T} */
  const reading = (real, fromMs) => () => (sources.uptime ? fromMs(sources.uptime()) : real());
  const bigint = reading(process.hrtime.bigint, (ms) => BigInt(ms) * 1_000_000n);
  const realHrtime = process.hrtime;
  /** @type {(since?: [number, number]) => [number, number]} */
  const hrtime = (since) => {
    if (!sources.uptime) return realHrtime(since);
    const [seconds, nanoseconds] = since ?? [0, 0];
    const elapsed = bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
    return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
  };
  process.hrtime = Object.assign(hrtime, { bigint });
  process.uptime = reading(process.uptime, (ms) => ms / 1000);
  os.uptime = reading(os.uptime, (ms) => ms / 1000);
  performance.now = reading(performance.now.bind(performance), (ms) => ms);
  const { timeOrigin } = performance;
  Object.defineProperty(performance, "timeOrigin", {
    configurable: true,
    get: reading(
      () => timeOrigin,
      (ms) => Date.now() - ms,
    ),
  });
}

replaceDate();
replaceIntl();
replaceTemporal();
replaceMonotonic();
syncBuiltinESMExports();
