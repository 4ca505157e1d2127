import { setTimeout as sleep } from "node:timers/promises";
import { conclude, redisStore } from "./support.js";

const { client, store } = await redisStore(60_000);
await client.script("FLUSH");

// The connection breaks just as the store sends its script again.
const send = store.sendCommand;
store.sendCommand = (details) => {
  const reply = send(details);
  if (details.command[0] === "SCRIPT") {
    client.stream.destroy();
    store.sendCommand = send;
  }
  return reply;
};
await store.increment("a").catch(console.error);

await sleep(100);
const hit = () =>
  store.increment("a").then(
    ({ totalHits }) => totalHits,
    () => "error",
  );
conclude({
  right: ["PONG", 1, 2, 3],
  faulty: ["PONG", "error", "error", "error"],
  observed: [await client.ping(), await hit(), await hit(), await hit()],
});
