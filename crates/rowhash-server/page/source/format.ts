// Numbers, times and names as text.

import type { TableName } from "./answers";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value: number | string) => whole.format(Number(value));
export const short = (value: number) => (Math.abs(value) < 10_000 ? number(value) : compact.format(value));
export const counted = (value: number, noun: string, show: (value: number) => string = number) =>
  `${show(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${rough.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${rough.format(seconds * 1000)} ms`;
  if (seconds < 60) return `${rough.format(seconds)} s`;
  const [minutes, rest] = [Math.floor(seconds / 60), Math.floor(seconds % 60)];
  return minutes < 60 ? `${minutes} min ${rest} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Seconds since 1970, from a TIMESTAMP in UTC. */
export const instant = (timestamp: string) => Date.parse(`${timestamp.slice(0, 23).replace(" ", "T")}Z`) / 1000;
export const clock = (timestamp: string) => new Date(instant(timestamp) * 1000).toLocaleTimeString("en-GB");

/** Escapes the characters that do not show, or that would reverse the text after them. */
export const visible = (text: string) =>
  text.replace(
    /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
    (it) => ({ "\n": "\\n", "\r": "\\r", "\t": "\\t" })[it] ?? `\\u{${it.charCodeAt(0).toString(16)}}`,
  );

export const title = (table: TableName) => visible(`${table.database}.${table.name}`);
export const quoted = (name: string) => `"${name.replaceAll('"', '""')}"`;
export const sqlName = (table: TableName) => `${quoted(table.database)}.${quoted(table.name)}`;
export const sameTable = (a?: TableName, b?: TableName) => a?.database === b?.database && a?.name === b?.name;

/** Teradata's skew factor. */
export function skewOf(counts: number[]): number {
  const most = Math.max(...counts);
  return most > 0 ? 100 * (1 - sum(counts) / counts.length / most) : 0;
}
