// The primary indexes that one table could have, best first.

import { useState } from "preact/hooks";
import type { Candidate, KeyAdvice } from "../../answers";
import { capital, counted, number, sameTable, visible } from "../../format";
import { useShell, useTask } from "../../hooks";
import { Bars, Chart } from "../../parts/bars";
import {
  Badge,
  Busy,
  Empty,
  Figure,
  PlacementBadge,
  Problem,
  Skew,
  Statement,
  TablePicker,
  type Tone,
} from "../../parts/widgets";

const GRADES: Record<string, Tone> = { good: "good", fair: "fair" };

const nameOf = (candidate: Candidate) => visible(candidate.columns.join(", "));
const figure = (candidate: Candidate, field: "distinct" | "collisions" | "rows_per_hash_max") =>
  (candidate.estimated.includes(field) ? "≈ " : "") + number(candidate[field]);

function Details({ candidate, rows }: { candidate: Candidate; rows: number }) {
  const { rows_per_amp: counts, heaviest } = candidate;
  return (
    <aside class="card details" aria-label="Candidate">
      <header>
        <h2>{nameOf(candidate)}</h2>
        <Skew label="Skew " skew={candidate.skew} mean={rows / counts.length} />
      </header>
      <p class="muted">{[candidate.types.join(", "), ...candidate.reasons.map(visible)].join(" · ")}</p>
      <Chart name="Rows per AMP" counts={counts} />
      <dl class="figures">
        <Figure name="Distinct values">{figure(candidate, "distinct")}</Figure>
        <Figure name="NULLs">{number(candidate.nulls)}</Figure>
        <Figure name="Hash collisions">{figure(candidate, "collisions")}</Figure>
        <Figure name="Rows per hash">
          {candidate.rows_per_hash.toLocaleString("en-US", { maximumFractionDigits: 2 })}
        </Figure>
        <Figure name="Most on one hash">{figure(candidate, "rows_per_hash_max")}</Figure>
        <Figure name="Placement">
          <PlacementBadge placement={candidate.placement} />
        </Figure>
      </dl>
      {heaviest.length > 0 && (
        <table class="list tight">
          <thead>
            <tr>
              <th>Heaviest values</th>
              <th class="right">Rows</th>
              <th class="right">Share</th>
            </tr>
          </thead>
          <tbody>
            {heaviest.map((heavy, at) => (
              <tr key={at}>
                <td class="mono wide">{visible(heavy.values.map((value) => value ?? "NULL").join(", "))}</td>
                <td class="right">{number(heavy.rows)}</td>
                <td class="right muted">{((100 * heavy.rows) / rows).toFixed(2)}%</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </aside>
  );
}

function Ranking({ advice, count }: KeyAdvice) {
  const [picked, pick] = useState(0);
  const { candidates, rows, amps } = advice;
  const [best, shown] = [candidates[0], candidates[picked]];
  return (
    <>
      <section class="card padded" aria-label="Advice">
        <header>
          <h2>
            {advice.ddl ? "The best primary index for " : "Keep the primary index of "}
            {visible(advice.table)}
            {advice.ddl ? " is " : ", "}
            <code>({best && nameOf(best)})</code>
          </h2>
          <span class="muted">{`${counted(rows, "row")} on ${counted(amps, "AMP")}`}</span>
        </header>
        {advice.notes.map((note) => (
          <p key={note} class="muted">
            {note}
          </p>
        ))}
        {advice.ddl && <Statement sql={advice.ddl} />}
      </section>
      <div class="pair">
        <div class="card">
          <table class="list picks" aria-label="Candidates">
            <thead>
              <tr>
                <th>Candidate</th>
                <th>Grade</th>
                <th class="right">Distinct</th>
                <th class="right">Skew</th>
                <th>Per AMP</th>
              </tr>
            </thead>
            <tbody>
              {candidates.map((candidate, at) => (
                <tr key={nameOf(candidate)} aria-current={at === picked}>
                  <td class="wide">
                    <button type="button" class="link cover" onClick={() => pick(at)}>
                      <b>{nameOf(candidate)}</b> {candidate.current && <Badge tone="accent">Current</Badge>}
                    </button>
                    <small>{visible(candidate.reasons.join(" · "))}</small>
                  </td>
                  <td>
                    <Badge tone={GRADES[candidate.grade] ?? "poor"}>{capital(candidate.grade)}</Badge>
                  </td>
                  <td class="right">{figure(candidate, "distinct")}</td>
                  <td class="right">{candidate.skew.toFixed(1)}%</td>
                  <td>
                    <Bars counts={candidate.rows_per_amp} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
          {count > candidates.length && <p class="note">{`${candidates.length} of ${counted(count, "candidate")}.`}</p>}
        </div>
        {shown && <Details candidate={shown} rows={rows} />}
      </div>
    </>
  );
}

export function Keys() {
  const shell = useShell();
  const among = shell.names.filter((it) => it.key);
  const table = among.find((it) => sameTable(it, shell.table));
  const { data, fault, isBusy, start, cancel } = useTask("advice/keys");
  const submit = (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const key = String(form.get("key"))
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean);
    start({
      database: table?.database,
      table: table?.name,
      amps: Number(form.get("amps")) || null,
      key: key.length ? key : null,
    });
  };
  return (
    <>
      <form class="card form" onSubmit={submit}>
        <TablePicker among={among} none="Choose a table" />
        <label>
          AMPs
          <input name="amps" type="number" min={1} max={4096} placeholder={String(shell.session.amps)} />
        </label>
        <label>
          Also try these columns together
          <input name="key" placeholder="a, b" spellcheck={false} />
        </label>
        <button type="submit" class="primary" disabled={!table || isBusy}>
          Rank keys
        </button>
        {isBusy && (
          <button type="button" class="danger" onClick={cancel}>
            Cancel
          </button>
        )}
      </form>
      <Problem fault={fault} />
      {isBusy && <Busy>Hashing every row by every candidate</Busy>}
      {data && <Ranking {...data} />}
      {!(data || fault || isBusy) && (
        <Empty>Choose a table. Give another number of AMPs to see it on a larger system.</Empty>
      )}
    </>
  );
}
