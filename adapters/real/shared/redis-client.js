import { Redis } from "ioredis";

/**
 * A connected client that reconnects at once and never sends a command twice. By default ioredis
 * resends what went unanswered: a double count by the client, for which the store is not to blame.
 * @param {string} url
 */
export async function connectRedis(url) {
  const client = new Redis(url, {
    lazyConnect: true,
    autoResendUnfulfilledCommands: false,
    retryStrategy: () => 0,
    maxRetriesPerRequest: null,
    enableReadyCheck: false,
    disableClientInfo: true,
    maintNotifications: "disabled",
    protocol: 2,
  });
  // Each call reports its own failure.
  client.on("error", () => {});
  await client.connect();
  return client;
}
