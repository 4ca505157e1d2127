/**
 * The stream's lines, in batches as they arrive. Unlike `readline`, it ends a line only at a line feed.
 * @param {import("node:stream").Readable} stream
 * @returns {AsyncGenerator<string[]>}
 */
export async function* lines(stream) {
  let unfinished = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const batch = chunk.split("\n");
    batch[0] = unfinished + batch[0];
    unfinished = batch.pop();
    yield batch;
  }
  if (unfinished) yield [unfinished];
}
