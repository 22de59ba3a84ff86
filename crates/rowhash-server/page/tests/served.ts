// A server of the tests' own, and Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const PASSWORD = "only for tests";
const BINARY = process.env.ROWHASH ?? resolve("../../../target/debug/rowhash");

export function launch() {
  const places = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? places.find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH. Install it, or set CHROMIUM.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Serves a new database in which `sql` has run. */
export async function serve(amps: number, sql: string) {
  const folder = mkdtempSync(join(tmpdir(), "rowhash-console-"));
  const data = join(folder, "data");
  execFileSync(BINARY, [data, "--amps", `${amps}`], { input: sql, stdio: "pipe" });
  const server = spawn(BINARY, ["serve", data, "--listen", "127.0.0.1:0", "--console", "127.0.0.1:0"], {
    env: { ...process.env, ROWHASH_PASSWORD: PASSWORD, ROWHASH_LOG: "error" },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exit = once(server, "exit");
  const stop = async () => {
    server.kill();
    const [status] = await exit;
    rmSync(folder, { recursive: true });
    if (status !== 0) throw new Error(`the server ended with status ${status}`);
  };
  for await (const line of createInterface(server.stderr)) {
    const url = line.match(/^Console at (\S+)/)?.[1];
    if (url) return { url, stop };
  }
  throw new Error("the server did not start");
}
