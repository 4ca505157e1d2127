// Finds a file beside the code that asked for it.

import { existsSync } from "node:fs";
import { dirname, isAbsolute, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const OWN_FOLDER = dirname(fileURLToPath(import.meta.url));

/**
 * The folder of the nearest caller that has the script, unless the working directory has it.
 * @param {string} script
 */
export function callersFolderWith(script) {
  if (existsSync(script)) return undefined;
  // The main script stands in for a test that an `await` has taken off the stack.
  return (
    [...callingFiles(), process.argv[1] ?? ""]
      .map((file) => (file.startsWith("file:") ? fileURLToPath(file) : file))
      .filter((file) => isAbsolute(file))
      .map((file) => dirname(file))
      // A test runner's own folders may well hold an `index.js`.
      .filter((folder) => folder !== OWN_FOLDER && !folder.split(sep).includes("node_modules"))
      .find((folder) => existsSync(resolve(folder, script)))
  );
}

/** @returns {string[]} */
function callingFiles() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  try {
    Error.stackTraceLimit = 50;
    Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? "");
    const { stack } = new Error();
    return Array.isArray(stack) ? stack : [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}
