import { DynamoDB } from "@aws-sdk/client-dynamodb";

/**
 * A client of the mock that never sends a request twice. By default the SDK resends after a 5xx: a
 * double count by the client, for which the store is not to blame.
 * @param {string} endpoint
 */
export function connectDynamoDb(endpoint) {
  if (!endpoint.startsWith("http://127.0.0.1:")) throw new Error(`not a loopback endpoint: "${endpoint}"`);
  return new DynamoDB({
    endpoint,
    region: "us-east-1",
    credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
    defaultsMode: "standard",
    maxAttempts: 1,
  });
}
