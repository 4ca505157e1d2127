// Usage: throttles.js URL CALLS. Makes that many updates, and prints what the SDK made of each.
import {
  DynamoDBClient,
  ProvisionedThroughputExceededException,
  RequestLimitExceeded,
  ThrottlingException,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";

const [endpoint, calls] = process.argv.slice(2);
if (!endpoint?.startsWith("http://127.0.0.1:")) throw new Error("give the mock's loopback URL");
const client = new DynamoDBClient({
  endpoint,
  region: "us-east-1",
  credentials: { accessKeyId: "mock", secretAccessKey: "mock" },
  maxAttempts: 1,
});

/** @param {unknown} error */
function reasonsOf(error) {
  if (error instanceof ThrottlingException) return error.throttlingReasons;
  if (error instanceof ProvisionedThroughputExceededException) return error.ThrottlingReasons;
  if (error instanceof RequestLimitExceeded) return error.ThrottlingReasons;
  throw error;
}

async function update() {
  const command = new UpdateItemCommand({
    TableName: "limits",
    Key: { pk: { S: "alice" } },
    UpdateExpression: "ADD hits :one",
    ExpressionAttributeValues: { ":one": { N: "1" } },
    ReturnValues: "UPDATED_NEW",
  });
  try {
    return { count: (await client.send(command)).Attributes?.hits?.N };
  } catch (error) {
    const reasons = (reasonsOf(error) ?? []).map(({ reason }) => reason);
    return { exception: /** @type {Error} */ (error).name, reasons };
  }
}

const results = [];
while (results.length < Number(calls)) results.push(await update());
console.log(JSON.stringify(results));
client.destroy();
