// The SQL view: the editor, and under it each statement's result and plan.

import { closeCompletion } from "@codemirror/autocomplete";
import type { EditorView } from "@codemirror/view";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Fault, Result, Session } from "../answers";
import { call, faultOf } from "../api";
import { counted, duration, number, sum, visible } from "../format";
import { useShell } from "../hooks";
import { Code, markFault } from "../parts/code";
import { Grid } from "../parts/grid";
import { Icon } from "../parts/icon";
import { PlanView } from "../parts/plan";
import { Badge, Busy, Empty, Problem, Tabs } from "../parts/widgets";

const TABS = ["Result", "Plan"] as const;
const MODIFIER = navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl";
/** The titles of results that are one text. */
const TEXTS = ["Explanation", "Request Text"];

function summary(result: Result): string {
  if (!result.columns) {
    const { changed, duplicates } = result;
    const left = duplicates ? `; the SET table left out ${counted(duplicates, "duplicate")}` : "";
    return changed === undefined ? "Done" : counted(changed, "row") + left;
  }
  const { rows, count, counted: isCounted, full } = result;
  if (isCounted && rows.length === count) return counted(count, "row");
  const limit = full ? " (all that fit in 8 MiB)" : "";
  return `First ${number(rows.length)} of ${isCounted ? "" : "over "}${counted(count, "row")}${limit}`;
}

function Outcome({ result, tab }: { result: Result; tab: (typeof TABS)[number] }) {
  if (tab === "Plan") {
    return result.plan ? <PlanView plan={result.plan} /> : <Empty>This statement has no steps to draw.</Empty>;
  }
  if (!result.columns) return <Empty>{`${result.command}: ${summary(result)}`}</Empty>;
  if (result.columns.length > 1 || !TEXTS.includes(result.columns[0]?.name ?? "")) return <Grid result={result} />;
  return (
    <pre class="text">
      {result.rows
        .join("\n")
        .split(/\r\n?|\n/)
        .map(visible)
        .join("\n")}
    </pre>
  );
}

function Elapsed() {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const start = performance.now();
    const timer = setInterval(() => setSeconds((performance.now() - start) / 1000), 100);
    return () => clearInterval(timer);
  }, []);
  return <Busy>Running for {seconds.toFixed(1)} s</Busy>;
}

interface Props {
  addition?: { sql: string };
  onSession(session: Session): void;
  onDefine(): void;
}

export function Editor({ addition, onSession, onDefine }: Props) {
  const { session } = useShell();
  const code = useRef<EditorView | undefined>(undefined);
  const [rows, setRows] = useState(1000);
  const [isBusy, setBusy] = useState(false);
  const [answer, setAnswer] = useState<{ results: Result[]; error: Fault | null; turn: number }>();
  const [picked, pick] = useState(0);
  const [tab, setTab] = useState<(typeof TABS)[number]>("Result");
  const [isExpanded, setExpanded] = useState(false);
  const draft = `draft of ${session.user}`;

  const run = async (explain: boolean) => {
    const view = code.current;
    if (!view || isBusy) return;
    const { doc, selection } = view.state;
    const { from, to } = selection.main.empty ? { from: 0, to: doc.length } : selection.main;
    // Blanks stand for what comes before the selection, so that errors have their places in the whole text.
    const sql = doc.sliceString(0, from).replace(/[^\n]/gu, " ") + doc.sliceString(from, to);
    if (!sql.trim()) return;
    setBusy(true);
    const reply = await call("run", { sql, explain, rows }).catch((error) => ({
      results: [],
      error: faultOf(error),
      session,
    }));
    const { line, column } = reply.error ?? {};
    if (view.state.doc === doc) markFault(view, line && column ? { line, column } : undefined);
    const withRows = reply.results.findLastIndex((result) => result.columns);
    const shown = withRows >= 0 ? withRows : reply.results.length - 1;
    setAnswer({ ...reply, turn: (answer?.turn ?? 0) + 1 });
    pick(shown);
    if (explain || !reply.results[shown]?.plan) setTab(explain ? "Plan" : "Result");
    setBusy(false);
    onSession(reply.session);
    if (reply.results.some((result) => !result.columns && result.changed === undefined)) onDefine();
  };
  const latest = useRef(run);
  latest.current = run;
  const key = (key: string, explain: boolean) => ({
    key,
    run: (view: EditorView) => {
      closeCompletion(view);
      return Boolean(latest.current(explain));
    },
  });

  useEffect(() => {
    const view = code.current;
    if (!addition || !view) return;
    const { doc } = view.state;
    const gap = doc.length > 0 ? "\n\n" : "";
    const insert = view.state.toText(gap + addition.sql);
    const selection = { anchor: doc.length + gap.length, head: doc.length + insert.length };
    view.dispatch({ changes: { from: doc.length, insert }, selection, scrollIntoView: true });
    setExpanded(false);
    view.focus();
  }, [addition]);

  const keep = (text: string) => {
    // A browser may write this storage to disk.
    if (/password/i.test(text) || text.length > 1e6) sessionStorage.removeItem(draft);
    else sessionStorage.setItem(draft, text);
  };
  const result = answer?.results[picked];
  const actuals = result?.plan?.steps.flatMap((step) => step.actual ?? []) ?? [];
  return (
    <>
      <div class="toolbar">
        <button
          type="button"
          class="primary"
          disabled={isBusy}
          onClick={() => run(false)}
          title="Runs the selection, or else everything"
        >
          <Icon name="run" /> Run <kbd>{MODIFIER} ↵</kbd>
        </button>
        <button
          type="button"
          disabled={isBusy}
          onClick={() => run(true)}
          title={`Plans without running (${MODIFIER} Shift Enter)`}
        >
          <Icon name="plan" /> Explain
        </button>
        {isBusy && (
          <button type="button" class="danger" onClick={() => call("stop").catch(() => {})}>
            <Icon name="stop" /> Cancel
          </button>
        )}
        <span class="spring" />
        {session.transaction === "open" && <Badge tone="fair">In a transaction</Badge>}
        {session.transaction === "failed" && <Badge tone="poor">Rolled back: end it with ROLLBACK</Badge>}
        {session.exact && <Badge>Exact mode</Badge>}
        <span class="muted">
          Database <b>{visible(session.database)}</b>
        </span>
        <select aria-label="Rows to show" value={rows} onChange={(event) => setRows(Number(event.currentTarget.value))}>
          {[100, 1000, 10_000].map((count) => (
            <option key={count} value={count}>
              {counted(count, "row")}
            </option>
          ))}
        </select>
      </div>
      <div class="source" hidden={isExpanded}>
        <Code
          label="SQL"
          hint="SELECT * FROM DBC.TablesV;"
          initial={sessionStorage.getItem(draft) ?? ""}
          keys={[key("Mod-Enter", false), key("Mod-Shift-Enter", true)]}
          onChange={keep}
          onReady={(view) => {
            code.current = view;
            view.focus();
          }}
        />
      </div>
      <div class="toolbar">
        <Tabs names={TABS} value={tab} onChange={setTab} />
        {answer && answer.results.length > 1 && (
          <select aria-label="Statement" value={picked} onChange={(event) => pick(Number(event.currentTarget.value))}>
            {answer.results.map((result, at) => (
              <option key={at} value={at}>{`Line ${result.line}: ${result.command} · ${summary(result)}`}</option>
            ))}
          </select>
        )}
        <span class="spring" />
        {result && !isBusy && (
          <output class="muted">
            {result.command === "EXPLAIN" ? (actuals.length > 0 ? "Measured" : "Estimated") : summary(result)}
            {result.seconds !== undefined && ` · ${duration(result.seconds)}`}
            {actuals.length > 0 && ` · ${counted(sum(actuals.map((it) => it.rows_moved)), "row")} moved`}
          </output>
        )}
        <button
          type="button"
          class="quiet"
          aria-label={isExpanded ? "Show the editor" : "Hide the editor"}
          onClick={() => setExpanded(!isExpanded)}
        >
          <Icon name={isExpanded ? "shrink" : "expand"} />
        </button>
      </div>
      <section class="outcome" aria-busy={isBusy}>
        {isBusy ? (
          <Elapsed />
        ) : (
          <>
            <Problem fault={answer?.error} />
            {result && <Outcome key={`${answer?.turn} ${picked}`} result={result} tab={tab} />}
            {!answer && <Empty>Run a query to see its rows, and how each step spread them over the AMPs.</Empty>}
          </>
        )}
      </section>
    </>
  );
}
