// Bundles the page into bundle/, which is committed so that cargo needs no Node. With --check it only compares.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: "source/main.tsx", out: "console" },
    { in: "source/style/index.css", out: "console" },
    "source/index.html",
    "source/icon.svg",
  ],
  loader: { ".html": "copy", ".svg": "copy", ".woff2": "file" },
  assetNames: "[name]",
  outdir: "bundle",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  legalComments: "none",
  banner: { js: "/* The licences of the libraries in this file are in licenses.txt. */" },
  metafile: true,
  write: false,
});

function notice(name: string): string {
  const folder = `node_modules/${name}`;
  const { version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  if (!file) throw new Error(`${name} has no licence file`);
  return `${name} ${version} (${license})\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n`;
}

const packages = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? [],
);
// dagre's own bundle has graphlib inside it.
const notices = [...new Set([...packages, "@dagrejs/graphlib"])].sort().map(notice);
const files = new Map(outputFiles.map((file) => [basename(file.path), Buffer.from(file.contents)]));
files.set("licenses.txt", Buffer.from(notices.join(`\n${"-".repeat(80)}\n\n`)));

if (process.argv.includes("--check")) {
  const present = readdirSync("bundle");
  const isCurrent = (name: string) => present.includes(name) && files.get(name)?.equals(readFileSync(`bundle/${name}`));
  const stale = [...new Set([...files.keys(), ...present])].filter((name) => !isCurrent(name));
  if (stale.length > 0) {
    console.error(`bundle/ is out of date (${stale.join(", ")}). Run: npm run build`);
    process.exit(1);
  }
} else {
  rmSync("bundle", { recursive: true, force: true });
  mkdirSync("bundle");
  for (const [name, bytes] of files) writeFileSync(`bundle/${name}`, bytes);
}
