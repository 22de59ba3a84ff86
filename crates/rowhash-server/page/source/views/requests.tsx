// Sessions with their running requests, and the query log.

import { useState } from "preact/hooks";
import type { Fault, Logged, OpenSession } from "../answers";
import { call, faultOf } from "../api";
import { capital, clock, duration, instant, number, visible } from "../format";
import { useCall, useShell } from "../hooks";
import { Badge, Empty, Heading, Problem, Skew, Tabs, type Tone } from "../parts/widgets";

const STATES: Record<string, [Tone, string]> = {
  ACTIVE: ["good", "It is running"],
  BLOCKED: ["poor", "It waits for a lock"],
  DELAYED: ["fair", "It waits for memory or threads"],
};
const ORDERS = { Latest: "latest", Slowest: "slowest", "Most rows moved": "moved" };

function Text({ sql }: { sql: string }) {
  const { edit } = useShell();
  return (
    <button type="button" class="link mono" title="Open in editor" onClick={() => edit(sql.replace(/;?\s*$/, ";"))}>
      {visible(sql.slice(0, 300).replace(/\s+/g, " "))}
    </button>
  );
}

function SessionRow({ row, onFault }: { row: OpenSession; onFault(fault?: Fault): void }) {
  const { session } = useShell();
  const [tone, hint] = STATES[row.State] ?? ["plain", undefined];
  const isBusy = row.State !== "IDLE";
  const cancel = () =>
    call("cancel", { session: Number(row.SessionNo), query: Number(row.QueryID) }).then(
      () => onFault(),
      (error) => onFault(faultOf(error)),
    );
  return (
    <tr>
      <td>
        <b>{row.SessionNo}</b> {Number(row.SessionNo) === session.number && <span class="muted">yours</span>}
        <small>since {clock(row.LogonDateTime)}</small>
      </td>
      <td class="bounded">
        {visible(row.UserName)}
        <small>
          {[row.ClientProgramName, row.ClientIpAddress, row.Encrypted === "Y" && "TLS"]
            .filter(Boolean)
            .map((it) => visible(String(it)))
            .join(" · ")}
        </small>
      </td>
      <td>
        <Badge tone={tone} hint={hint}>
          {capital(row.State.toLowerCase())}
        </Badge>{" "}
        {row.InTransaction === "Y" && <Badge tone="fair">In a transaction</Badge>}
      </td>
      <td class="right">
        {isBusy && row.RequestStartTime && duration(Math.max(0, instant(row.Seen) - instant(row.RequestStartTime)))}
      </td>
      <td class="wide">{row.RequestText && <Text sql={row.RequestText} />}</td>
      <td class="right">
        {isBusy && row.QueryID && (
          <button type="button" class="danger" onClick={cancel}>
            Cancel
          </button>
        )}
      </td>
    </tr>
  );
}

function LogRow({ row }: { row: Logged }) {
  return (
    <tr>
      <td class="muted">{clock(row.StartTime)}</td>
      <td class="bounded">{visible(row.UserName)}</td>
      <td class="wide">
        <Text sql={row.QueryText} />
        {row.ErrorCode !== "0" && <small class="failed">{visible(row.ErrorText ?? `[Error ${row.ErrorCode}]`)}</small>}
      </td>
      <td class="right">{duration(Number(row.ElapsedTime))}</td>
      <td class="right">{number(Number(row.NumResultRows) + Number(row.NumChangedRows))}</td>
      <td class="right">{row.NumRowsMoved === null ? "–" : number(row.NumRowsMoved)}</td>
      <td class="right">{number(row.NumOfActiveAMPs)}</td>
      <td class="right">
        {row.Skew !== null && <Skew skew={Number(row.Skew)} mean={Number(row.AMPRows) / Number(row.NumOfActiveAMPs)} />}
      </td>
    </tr>
  );
}

export function Requests() {
  const [order, setOrder] = useState<keyof typeof ORDERS>("Latest");
  const [refusal, setRefusal] = useState<Fault>();
  const sessions = useCall("sessions", {}, 1000);
  const log = useCall("log", { order: ORDERS[order] }, 5000);
  return (
    <main>
      <Heading name="Requests" about="What each session is running now, on every node, and what has run on this one." />
      <Problem fault={refusal ?? sessions.fault ?? log.fault} />
      <section class="card">
        <header class="padded">
          <h2>Sessions</h2>
        </header>
        <table class="list" aria-label="Sessions">
          <thead>
            <tr>
              <th>Session</th>
              <th>User</th>
              <th>State</th>
              <th class="right">Running</th>
              <th colSpan={2}>Request</th>
            </tr>
          </thead>
          <tbody>
            {sessions.data?.map((row) => (
              <SessionRow key={row.SessionNo} row={row} onFault={setRefusal} />
            ))}
          </tbody>
        </table>
      </section>
      <section class="card">
        <header class="padded">
          <h2>Query log</h2>
          <Tabs names={Object.keys(ORDERS) as (keyof typeof ORDERS)[]} value={order} onChange={setOrder} />
        </header>
        <table class="list" aria-label="Query log">
          <thead>
            <tr>
              <th>Started</th>
              <th>User</th>
              <th>Request</th>
              {["Time", "Rows", "Moved", "AMPs", "Skew"].map((name) => (
                <th key={name} class="right">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {log.data?.map((row) => (
              <LogRow key={row.QueryID} row={row} />
            ))}
          </tbody>
        </table>
        {log.data?.length === 0 && <Empty>No request has ended yet.</Empty>}
      </section>
    </main>
  );
}
