import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

const USER_CODE = `
  import { serve } from "ratetwin-adapter";
  import { check } from "ratetwin-adapter/check";
  serve({ name: check.name, open() {}, hit: () => 1 });`;

const npm = (cwd, ...args) =>
  execFileSync("npm", [...args, "--offline", "--silent"], { cwd, encoding: "utf8" });

for (const [from, source] of Object.entries({
  "a folder": (folder) => folder,
  "a packed file": (folder) => join(folder, npm(folder, "pack").trim()),
})) {
  test(`it installs from ${from}, with its types`, (t) => {
    const root = mkdtempSync(join(tmpdir(), "ratetwin-test-"));
    t.after(() => rmSync(root, { recursive: true }));
    const [folder, cwd] = [join(root, "package"), join(root, "user")];
    cpSync(new URL("..", import.meta.url), folder, { recursive: true });
    mkdirSync(cwd);
    writeFileSync(join(cwd, "package.json"), "{}");
    writeFileSync(join(cwd, "adapter.mjs"), USER_CODE);
    npm(cwd, "install", source(folder));
    const reply = execFileSync(process.execPath, ["adapter.mjs"], {
      cwd,
      input: '{"op":"hello","protocol":1}\n',
    });
    assert.deepEqual(JSON.parse(reply), { protocol: 1, name: "check", can: [] });
    for (const file of ["index.d.ts", "check.d.ts"]) {
      assert.ok(existsSync(join(cwd, "node_modules/ratetwin-adapter/types", file)));
    }
  });
}
