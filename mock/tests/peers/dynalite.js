// Serves dynalite on a free loopback port, prints the port, and exits when standard input closes.
import dynalite from "dynalite";

const server = dynalite({ createTableMs: 0 });
server.listen(0, "127.0.0.1", () => {
  console.log(String(/** @type {import("node:net").AddressInfo} */ (server.address()).port));
});
process.stdin.on("end", () => process.exit()).resume();
