import { conclude, dynamoLimiter } from "./support.js";

const limiter = await dynamoLimiter({ points: 5, duration: 3600 }, { format: 1 });

/** The delete must land between the hit's two writes, which it usually does. */
async function race() {
  await limiter.consume("a");
  const [hit] = await Promise.allSettled([limiter.consume("a"), limiter.delete("a")]);
  await limiter.delete("a");
  return hit.status === "fulfilled" ? "an answer" : hit.reason.name;
}

let observed = "an answer";
for (let tries = 0; tries < 200 && observed === "an answer"; tries++) observed = await race();
conclude({ right: "an answer", faulty: "ConditionalCheckFailedException", observed });
