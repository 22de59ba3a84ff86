// Small parts that several views have.

import type { ComponentChildren } from "preact";
import type { Fault, Named, Placement } from "../answers";
import { capital, sameTable, title } from "../format";
import { useShell } from "../hooks";

export type Tone = "good" | "fair" | "poor" | "plain" | "accent";
type Children = { children?: ComponentChildren };

export function Badge({ tone = "plain", hint, children }: Children & { tone?: Tone; hint?: string }) {
  return (
    <span class={`badge ${tone}`} title={hint}>
      {children}
    </span>
  );
}

/** Whether an AMP has more than chance would give it, and enough more to matter. */
export const isHeavy = (count: number, mean: number) => count - mean > Math.max(200, 5 * Math.sqrt(mean), mean / 9);

/** Few rows on many AMPs are always uneven, which does no harm. */
export function Skew({ skew, mean, label = "" }: { skew: number; mean: number; label?: string }) {
  const matters = isHeavy(mean / (1 - skew / 100), mean);
  const tone = matters ? (skew < 30 ? "fair" : "poor") : skew < 10 ? "good" : "plain";
  const hint = tone === "plain" ? "Uneven, but with too few rows to matter" : "100 × (1 − mean ÷ fullest AMP)";
  return (
    <Badge tone={tone} hint={hint}>
      {label}
      {skew.toFixed(1)}%
    </Badge>
  );
}

const PLACEMENTS: Record<Placement, [Tone, string, string]> = {
  exact: ["good", "Teradata's own", "Teradata puts these values on the same AMPs."],
  unconfirmed: ["plain", "Unconfirmed", "The rule is meant to be Teradata's, but no published value confirms it."],
  alike: ["plain", "Statistically alike", "Teradata hashes this type otherwise. Skew is the same, on other AMPs."],
};

export function PlacementBadge({ placement }: { placement: Placement }) {
  const [tone, name, hint] = PLACEMENTS[placement];
  return (
    <Badge tone={tone} hint={hint}>
      {name}
    </Badge>
  );
}

export const placementMeaning = (placement: Placement) => PLACEMENTS[placement][2];

export function Problem({ fault }: { fault?: Fault | null }) {
  if (!fault) return null;
  return (
    <div class="problem" role="alert">
      <p>
        {fault.number && <b>[Error {fault.number}] </b>}
        {fault.line ? `line ${fault.line}, column ${fault.column}: ${fault.message}` : capital(fault.message)}
      </p>
      {fault.detail && <p>{fault.detail}</p>}
      {fault.hint && <p class="muted">Hint: {fault.hint}</p>}
    </div>
  );
}

export function Heading({ name, about, children }: Children & { name: string; about: string }) {
  return (
    <header class="heading">
      <div>
        <h1>{name}</h1>
        <p>{about}</p>
      </div>
      {children}
    </header>
  );
}

export function Figure({ name, children }: Children & { name: string }) {
  return (
    <div class="figure">
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

export function Empty({ children }: Children) {
  return <div class="empty">{children}</div>;
}

export function Busy({ children }: Children) {
  return (
    <div class="empty" role="status">
      <span class="spinner" />
      {children}
    </div>
  );
}

export function Tabs<Name extends string>(props: {
  names: readonly Name[];
  value: Name;
  onChange(name: NoInfer<Name>): void;
}) {
  return (
    <div class="tabs" role="tablist">
      {props.names.map((name) => (
        <button
          key={name}
          type="button"
          role="tab"
          aria-selected={name === props.value}
          onClick={() => props.onChange(name)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}

/** Picks the table that the views share. */
export function TablePicker({ among, none }: { among: Named[]; none: string }) {
  const { table, pick } = useShell();
  return (
    <label>
      Table
      <select
        value={among.findIndex((it) => sameTable(it, table))}
        onChange={(event) => pick(among[Number(event.currentTarget.value)])}
      >
        <option value={-1}>{none}</option>
        {among.map((it, at) => (
          <option key={title(it)} value={at}>
            {title(it)}
          </option>
        ))}
      </select>
    </label>
  );
}

/** SQL that the user may want to run. */
export function Statement({ sql }: { sql: string }) {
  const { edit } = useShell();
  return (
    <div class="statement">
      <pre>{sql}</pre>
      <button type="button" onClick={() => edit(sql)}>
        Open in editor
      </button>
    </div>
  );
}
