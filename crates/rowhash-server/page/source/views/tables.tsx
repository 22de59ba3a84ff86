// Tables with their skew.

import { useState } from "preact/hooks";
import type { Table, TableSummary } from "../answers";
import { bytes, counted, number, sameTable, skewOf, sqlName, title, visible } from "../format";
import { useCall, useShell } from "../hooks";
import { Bars, Chart } from "../parts/bars";
import { Badge, Empty, Figure, Heading, Problem, Skew } from "../parts/widgets";

const INDEXES = {
  UPI: "Unique primary index",
  NUPI: "Primary index",
  PA: "Primary AMP index",
  NoPI: "No primary index",
};
const ORDERS = {
  Table: (a: TableSummary, b: TableSummary) => title(a).localeCompare(title(b)),
  Rows: (a: TableSummary, b: TableSummary) => (b.rows ?? 0) - (a.rows ?? 0),
  Size: (a: TableSummary, b: TableSummary) => b.bytes - a.bytes,
  Skew: (a: TableSummary, b: TableSummary) => b.skew - a.skew,
};

/** Where rows may not be counted, the bytes tell the skew. */
const meanOf = (table: TableSummary) => (table.rows ?? table.bytes) / table.amp_count;

function Details({ table }: { table: Table }) {
  const { edit } = useShell();
  const { rows_per_amp: rows, bytes_per_amp: sizes, amps } = table;
  const counts = rows ?? sizes;
  return (
    <aside class="card details" aria-label="Table">
      <header>
        <h2>{title(table)}</h2>
        <Skew label="Skew " skew={table.amps_down ? table.skew : skewOf(counts)} mean={meanOf(table)} />
      </header>
      <p class="muted">
        {table.kind} · {INDEXES[table.index]} {table.key.length > 0 && <code>({visible(table.key.join(", "))})</code>}
      </p>
      {rows ? (
        <Chart name="Rows per AMP" counts={rows} amps={amps} />
      ) : (
        <Chart name="Bytes per AMP" counts={sizes} amps={amps} show={bytes} />
      )}
      <dl class="figures">
        <Figure name="Rows">{table.rows === null ? "Needs SELECT" : number(table.rows)}</Figure>
        <Figure name="Size">{bytes(table.bytes)}</Figure>
        <Figure name="AMPs with rows">{`${number(counts.filter(Boolean).length)} of ${number(amps.length)}`}</Figure>
      </dl>
      <div class="actions">
        <button type="button" onClick={() => edit(`SELECT TOP 100 * FROM ${sqlName(table)};`)}>
          Query
        </button>
        <button type="button" onClick={() => edit(`SHOW TABLE ${sqlName(table)};`)}>
          Definition
        </button>
        {table.key.length > 0 && (
          <a class="button" href="#key">
            Follow a key
          </a>
        )}
        <a class="button" href="#advisor">
          Advise
        </a>
      </div>
      {table.partitioning.map((level) => (
        <p key={level} class="muted">
          Partitioned by <code>{level}</code>
        </p>
      ))}
      {table.indexes.map(({ unique, columns }, at) => (
        <p key={at} class="muted">
          {unique ? "Unique index" : "Index"} <code>({visible(columns.join(", "))})</code>
        </p>
      ))}
      <table class="list tight" aria-label="Columns">
        <tbody>
          {table.columns.map(({ name, type, nullable }) => (
            <tr key={name}>
              <td class="mono">
                {visible(name)} {table.key.includes(name) && <Badge tone="accent">{table.index}</Badge>}
              </td>
              <td class="right muted">{nullable ? type : `${type} NOT NULL`}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </aside>
  );
}

export function Tables() {
  const { table, pick } = useShell();
  const [containing, setContaining] = useState("");
  const [order, setOrder] = useState<keyof typeof ORDERS>("Size");
  const { data, fault } = useCall("tables", { containing }, 10_000);
  const tables = data?.tables.toSorted(ORDERS[order]) ?? [];
  const shown = tables.find((it) => sameTable(it, table)) ?? tables[0];
  const details = useCall("table", shown ? { database: shown.database, table: shown.name } : null, 10_000);
  const sorter = (name: keyof typeof ORDERS) => (
    <th
      class={name === "Table" ? "" : "right"}
      aria-sort={name === order ? (name === "Table" ? "ascending" : "descending") : undefined}
    >
      <button type="button" class="link" onClick={() => setOrder(name)}>
        {name}
      </button>
    </th>
  );
  return (
    <main>
      <Heading name="Tables" about="How evenly each table's primary index spreads its rows over the AMPs.">
        <input
          type="search"
          placeholder="Filter by name"
          aria-label="Filter by name"
          onInput={(event) => setContaining(event.currentTarget.value)}
        />
      </Heading>
      <Problem fault={fault ?? details.fault} />
      {data?.count === 0 && <Empty>{containing ? "No table has such a name." : "There are no tables yet."}</Empty>}
      {data && data.count > 0 && (
        <div class="pair">
          <div class="card">
            <table class="list picks" aria-label="Tables">
              <thead>
                <tr>
                  {sorter("Table")}
                  {sorter("Rows")}
                  {sorter("Size")}
                  {sorter("Skew")}
                  <th>Per AMP</th>
                </tr>
              </thead>
              <tbody>
                {tables.map((it) => (
                  <tr key={title(it)} aria-current={it === shown}>
                    <td class="wide">
                      <button type="button" class="link cover" onClick={() => pick(it)}>
                        <span class="muted">{visible(it.database)}.</span>
                        <b>{visible(it.name)}</b>
                      </button>
                      <small>
                        {it.index} {it.key.length > 0 && `(${visible(it.key.join(", "))})`}{" "}
                        {it.amps_down > 0 && <Badge tone="poor">{counted(it.amps_down, "AMP")} down</Badge>}
                      </small>
                    </td>
                    <td class="right">{it.rows === null ? "–" : number(it.rows)}</td>
                    <td class="right">{bytes(it.bytes)}</td>
                    <td class="right">
                      <Skew skew={it.skew} mean={meanOf(it)} />
                    </td>
                    <td>
                      <Bars counts={it.bars} mean={meanOf(it)} />
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
            {data.count > tables.length && (
              <p class="note">{`The ${tables.length} largest of ${counted(data.count, "table")}. Filter to find others.`}</p>
            )}
          </div>
          {details.data && (
            <div onClickCapture={() => pick(shown)}>
              <Details table={details.data} />
            </div>
          )}
        </div>
      )}
    </main>
  );
}
