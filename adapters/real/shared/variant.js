import { parseArgs } from "node:util";

/**
 * An adapter leaves out what is known to fail, so that it hides nothing else. `--with NAME` puts one
 * such part back.
 * @template {string} Name
 * @param {Name[]} names
 * @returns {Name | undefined}
 */
export function variant(...names) {
  const wanted = parseArgs({ options: { with: { type: "string" } } }).values.with;
  const found = names.find((name) => name === wanted);
  if (found !== wanted) throw new Error(`--with takes one of: ${names.join(", ")}`);
  return found;
}
