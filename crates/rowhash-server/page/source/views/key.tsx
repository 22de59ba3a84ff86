// A key's way from its value to its row hash, bucket and AMP.

import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { KeyWay, Named, System } from "../answers";
import { number, sameTable, title, visible } from "../format";
import { useCall, useShell } from "../hooks";
import { AmpSquares } from "../parts/amps";
import { Icon } from "../parts/icon";
import { Heading, PlacementBadge, Problem, placementMeaning, TablePicker } from "../parts/widgets";

const EXAMPLES = {
  INTEGER: "1",
  DECIMAL: "12.50",
  FLOAT: "0.5",
  DATE: "2026-01-31",
  TIMESTAMP: "2026-01-31 09:30:00",
  VARCHAR: "Leeds",
};
type Field = { text: string; type: string };

const example = (type: string) => Object.entries(EXAMPLES).find(([name]) => type.startsWith(name))?.[1] ?? "1";

function Stage({
  name,
  by,
  value,
  children,
}: {
  name: string;
  by?: string;
  value: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <>
      {by && (
        <div class="by">
          <code>{by}</code>
          <Icon name="arrow" />
        </div>
      )}
      <section class="card stage" aria-label={name}>
        <h2>{name}</h2>
        <strong>{value}</strong>
        <p class="muted">{children}</p>
      </section>
    </>
  );
}

function Way({ way, system }: { way: KeyWay; system?: System }) {
  const hex = way.hash.toString(16).toUpperCase().padStart(8, "0");
  const digits = way.bucket_bits / 4;
  const amp = system?.amps[way.amp];
  const fallback = amp?.FallbackNodeNo ? `, with its fallback copy on node ${amp.FallbackNodeNo}` : "";
  return (
    <>
      <div class="stages">
        <Stage name="Value" value={way.values.map((value) => (value === null ? "NULL" : visible(value))).join(", ")}>
          Equal values hash alike.
        </Stage>
        <Stage
          name="Row hash"
          by="HASHROW"
          value={
            <>
              <mark>{hex.slice(0, digits)}</mark>
              {hex.slice(digits)}
            </>
          }
        >
          Orders the rows within an AMP.
        </Stage>
        <Stage name="Bucket" by="HASHBUCKET" value={number(way.bucket)}>
          One of {number(2 ** way.bucket_bits)}.
        </Stage>
        <Stage name="AMP" by={way.sparse ? "sparse map" : "HASHAMP"} value={way.amp}>
          {amp && `On node ${amp.NodeNo}${fallback}.`}
        </Stage>
      </div>
      <section class="card padded">
        <header>
          <h2>The top {way.bucket_bits} bits of the row hash are the bucket</h2>
          <span class="muted">
            {placementMeaning(way.placement)} <PlacementBadge placement={way.placement} />
          </span>
        </header>
        <div class="bits">
          {[...hex].map((digit, at) => (
            <div key={at} class={at < digits ? "bucket" : ""}>
              {[...Number.parseInt(digit, 16).toString(2).padStart(4, "0")].map((bit, place) => (
                <span key={place} class={bit === "1" ? "set" : ""}>
                  {bit}
                </span>
              ))}
              <b>{digit}</b>
            </div>
          ))}
        </div>
      </section>
      <section class="card padded">
        <h2>The hash map gives the bucket to AMP {way.amp}</h2>
        <div class="nodes">
          {system?.nodes.map(({ NodeNo }) => (
            <div key={NodeNo}>
              <p class="muted">Node {NodeNo}</p>
              <AmpSquares amps={system.amps.filter((it) => it.NodeNo === NodeNo)} marked={way.amp} />
            </div>
          ))}
        </div>
      </section>
    </>
  );
}

function Form({ among, table }: { among: Named[]; table?: Named }) {
  const columns = table?.key?.flatMap((at) => table.columns[at] ?? []);
  const [fields, setFields] = useState<Field[]>(
    (columns ?? [{ type: "INTEGER" }]).map(({ type }) => ({ type, text: example(type) })),
  );
  const { data, fault } = useCall("key", {
    of: table && { database: table.database, table: table.name },
    fields: fields.map(({ text, type }) => ({ text: text || null, type: table ? undefined : type })),
  });
  const system = useCall("nodes", {}).data;
  return (
    <>
      <div class="card form">
        <TablePicker among={among} none="None: any key" />
        {fields.map((field, at) => (
          <div key={at} class="field">
            <label>
              {columns ? `${visible(columns[at]?.name ?? "")} ${field.type}` : `Value ${at + 1}`}
              <input
                value={field.text}
                placeholder="NULL"
                spellcheck={false}
                onInput={(event) => setFields(fields.with(at, { ...field, text: event.currentTarget.value }))}
              />
            </label>
            {!table && (
              <select
                aria-label={`Type ${at + 1}`}
                value={field.type}
                onChange={({ currentTarget: { value: type } }) =>
                  setFields(fields.with(at, { type, text: example(type) }))
                }
              >
                {Object.keys(EXAMPLES).map((type) => (
                  <option key={type}>{type}</option>
                ))}
              </select>
            )}
            {!table && at > 0 && (
              <button
                type="button"
                class="quiet"
                aria-label={`Remove value ${at + 1}`}
                onClick={() => setFields(fields.toSpliced(at, 1))}
              >
                <Icon name="close" />
              </button>
            )}
          </div>
        ))}
        {!table && (
          <button type="button" onClick={() => setFields([...fields, { type: "INTEGER", text: "" }])}>
            Add a column
          </button>
        )}
      </div>
      <Problem fault={fault} />
      {data && <Way way={data} system={system} />}
    </>
  );
}

export function Key() {
  const shell = useShell();
  const among = shell.names.filter((it) => it.key?.length);
  const table = among.find((it) => sameTable(it, shell.table));
  return (
    <main>
      <Heading name="Row hash" about="Follow a key from its value to the AMP that stores its row." />
      <Form key={table && `${title(table)} ${table.key}`} among={among} table={table} />
    </main>
  );
}
