import { RateLimiterDynamo } from "rate-limiter-flexible";
import { serve } from "ratetwin-adapter";
import { connectDynamoDb } from "../shared/dynamodb-client.js";
import { forget, hit, peek } from "../shared/flexible.js";
import { variant } from "../shared/variant.js";

const extra = variant("forget", "peek");

/** @type {ReturnType<typeof connectDynamoDb> | undefined} */
let storeClient;

serve({
  name: "rate-limiter-flexible, DynamoDB",
  can: ["burst", "clients", "cost"],
  // DynamoDB takes a key of 2,048 bytes, and the library's own prefix uses six of them.
  profile: { anchor: "first-hit", window_step_ms: 1000, key_max_bytes: 2042, backend: "dynamodb" },
  /** @returns {Promise<import("../shared/flexible.js").Store>} */
  open: ({ endpoint, limit, window_ms }) =>
    new Promise((resolve, reject) => {
      storeClient ??= connectDynamoDb(endpoint);
      const options = { storeClient, points: limit, duration: window_ms / 1000 };
      const limiter = new RateLimiterDynamo(options, (error) =>
        error ? reject(error) : resolve({ limiter }),
      );
    }),
  hit,
  ...(extra === "forget" && { forget }),
  ...(extra === "peek" && { peek }),
});
