import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({ options: { with: { type: "string" } }, allowPositionals: true });

/**
 * An adapter leaves out what is known to fail, so that it hides nothing else. `--with NAME` puts one
 * such part back.
 * @template {string} Name
 * @param {Name[]} names
 * @returns {Name | undefined}
 */
export function variant(...names) {
  const found = names.find((name) => name === values.with);
  if (found !== values.with) throw new Error(`--with takes one of: ${names.join(", ")}`);
  return found;
}

/**
 * Which of a package's limiters the adapter's argument names.
 * @template {string} Name
 * @param {Name[]} names
 * @returns {Name}
 */
export function choice(...names) {
  const found = names.find((name) => name === positionals[0]);
  if (!found) throw new Error(`name one of: ${names.join(", ")}`);
  return found;
}
