// The design that suits a workload.

import { useRef } from "preact/hooks";
import type { Change, DesignAdvice, Proposal } from "../../answers";
import { counted, duration, number, short, visible } from "../../format";
import { useShell, useTask } from "../../hooks";
import { Code } from "../../parts/code";
import { Badge, Busy, Figure, Problem, Statement } from "../../parts/widgets";

const KINDS = { primary_index: "Primary index", secondary_index: "Secondary index", join_index: "Join index" };

const cost = ({ before, after }: Change) => `${duration(before.cost_ms / 1000)} → ${duration(after.cost_ms / 1000)}`;
const moved = ({ before, after }: Change) => `${short(before.rows_moved)} → ${short(after.rows_moved)}`;
const oneLine = (sql: string) => visible(sql.slice(0, 300).replace(/\s+/g, " "));

function ProposalCard({ proposal }: { proposal: Proposal }) {
  const { rows_no_longer_moved: saved, skew, helps } = proposal;
  return (
    <section class="card padded" aria-label="Proposal">
      <header>
        <Badge tone="accent">{KINDS[proposal.kind]}</Badge>
        <h2>
          {visible(proposal.tables.join(", "))} <code>({visible(proposal.columns.join(", "))})</code>
        </h2>
        <span class="spring" />
      </header>
      <dl class="figures row">
        <Figure name={saved < 0 ? "More rows moved" : "Rows no longer moved"}>{number(Math.abs(saved))}</Figure>
        <Figure name="Estimated cost">{cost(proposal)}</Figure>
        {skew && <Figure name="Skew">{`${skew[0].toFixed(1)}% → ${skew[1].toFixed(1)}%`}</Figure>}
        {helps.length > 0 && (
          <Figure name="Helps statements">{helps.slice(0, 12).join(", ") + (helps.length > 12 ? ", …" : "")}</Figure>
        )}
      </dl>
      {proposal.notes.map((note) => (
        <p key={note} class="muted">
          {note}
        </p>
      ))}
      <Statement sql={proposal.sql} />
    </section>
  );
}

function Report({ advice }: { advice: DesignAdvice }) {
  const { edit } = useShell();
  const { proposals, statements, skipped } = advice;
  return (
    <>
      <dl class="figures tiles">
        <Figure name="Statements weighed">{number(statements.length)}</Figure>
        <Figure name="Proposals">{proposals.length || "None: keep the design"}</Figure>
        <Figure name="Estimated cost">{cost(advice)}</Figure>
        <Figure name="Rows moved">{moved(advice)}</Figure>
      </dl>
      {advice.notes.map((note) => (
        <p key={note} class="muted">
          {note}
        </p>
      ))}
      {proposals.map((proposal) => (
        <ProposalCard key={proposal.sql} proposal={proposal} />
      ))}
      {proposals.length > 1 && (
        <div class="actions">
          <button type="button" onClick={() => edit(proposals.map((it) => it.sql).join("\n"))}>
            Open all {proposals.length} in editor
          </button>
        </div>
      )}
      <div class="card">
        <table class="list" aria-label="Statements">
          <thead>
            <tr>
              <th colSpan={2}>Statement</th>
              <th class="right">Runs</th>
              <th class="right">Estimated cost</th>
              <th class="right">Rows moved</th>
            </tr>
          </thead>
          <tbody>
            {statements.map((it) => (
              <tr key={it.number}>
                <td class="muted">{it.number}</td>
                <td class="wide mono">{oneLine(it.text)}</td>
                <td class="right">{number(it.runs)}</td>
                <td class="right">{cost(it)}</td>
                <td class="right">{moved(it)}</td>
              </tr>
            ))}
          </tbody>
        </table>
        {skipped.length > 0 && (
          <details class="note">
            <summary>{counted(skipped.length, "statement")} left out</summary>
            {skipped.map((it) => (
              <p key={it.number}>{`${it.number}. ${oneLine(it.text).slice(0, 60)}: ${it.reason}`}</p>
            ))}
          </details>
        )}
      </div>
    </>
  );
}

export function Design() {
  const workload = useRef("");
  const { data, fault, isBusy, start, cancel } = useTask("advice/design");
  return (
    <>
      <div class="card">
        <div class="workload">
          <Code
            label="Workload"
            hint="Paste the queries that matter, or leave this empty to weigh those in the query log."
            onChange={(text) => {
              workload.current = text;
            }}
          />
        </div>
        <div class="form">
          <button
            type="button"
            class="primary"
            disabled={isBusy}
            onClick={() => start({ workload: workload.current.trim() || null })}
          >
            Propose a design
          </button>
          {isBusy && (
            <button type="button" class="danger" onClick={cancel}>
              Cancel
            </button>
          )}
        </div>
      </div>
      <Problem fault={fault} />
      {isBusy && <Busy>Costing the queries under other designs</Busy>}
      {data && <Report advice={data} />}
    </>
  );
}
