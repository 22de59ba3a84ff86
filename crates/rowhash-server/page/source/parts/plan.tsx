// A plan as a diagram: a card for each step, and a line for each spool that a later step reads.

import { Graph, layout } from "@dagrejs/dagre";
import { useMemo, useState } from "preact/hooks";
import type { Plan, Step } from "../answers";
import { bytes, capital, counted, duration, number, short, skewOf, sum, visible } from "../format";
import { useSize } from "../hooks";
import { Bars, Chart } from "./bars";
import { Figure, Skew } from "./widgets";

const CARD_WIDTH = 216;
const TABLES_MAX = 3;
/** Smaller than this it could not be read, so it scrolls. */
const SCALE_MIN = 0.75;

type Point = { x: number; y: number };

const MOVEMENTS: Record<Step["movement"], string> = {
  local: "Stays on its AMP",
  round: "Next round",
  duplicated: "Duplicated on all AMPs",
  gathered: "Gathered on one AMP",
  redistributed: "Redistributed",
  split: "Split for skew",
  answer: "To the client",
};

const nameOf = (step: Step) => capital(step.work.join(", ") || "retrieve");
const sources = (step: Step) => {
  const tables = [...new Set(step.tables)].map(visible);
  return tables.length > TABLES_MAX
    ? [...tables.slice(0, TABLES_MAX - 1), `and ${tables.length - TABLES_MAX + 1} more`]
    : tables;
};
/** As the style sheet has the card's parts. */
const heightOf = (step: Step) => 94 + 18 * sources(step).length + (step.actual ? 38 : 0);

function arrange(plan: Plan, rankdir: "LR" | "TB") {
  const graph = new Graph();
  graph.setGraph({ rankdir, nodesep: 18, ranksep: rankdir === "LR" ? 14 : 22, edgesep: 14, marginx: 20, marginy: 20 });
  const links = plan.steps.flatMap((step, to) => {
    graph.setNode(`${to}`, { width: CARD_WIDTH, height: heightOf(step) });
    const read = [...new Set([...step.spools, ...step.filters])];
    return read.map((spool) => ({ from: spool - 1, to, isFilter: !step.spools.includes(spool) }));
  });
  for (const { from, to, isFilter } of links) {
    graph.setEdge(
      `${from}`,
      `${to}`,
      isFilter ? { width: 30, height: 14, labelpos: "c" } : { width: 52, height: 30, labelpos: "c", weight: 4 },
    );
  }
  layout(graph);
  const { width = 1, height = 1 } = graph.graph();
  return {
    width,
    height,
    cards: plan.steps.map((_, at) => graph.node(`${at}`) as Point),
    links: links.map((link) => ({
      ...link,
      ...(graph.edge(`${link.from}`, `${link.to}`) as Point & { points: Point[] }),
    })),
  };
}

/** Rounds the corners of a line. */
function curve([first, ...rest]: Point[]): string {
  const parts = rest.map(({ x, y }, at) => {
    const next = rest[at + 1];
    return next ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}` : `L${x} ${y}`;
  });
  return `M${first?.x} ${first?.y}${parts.join("")}`;
}

function Card({ step, change, time }: { step: Step; change: string | null; time: number }) {
  const { actual, movement, key } = step;
  const counts = actual?.rows_per_amp ?? [];
  const rows = movement === "duplicated" ? Math.max(...counts) : sum(counts);
  const destination = movement === "answer" && change ? change : MOVEMENTS[movement] + (key ? ` by ${key}` : "");
  return (
    <>
      <span class="name" title={nameOf(step)}>
        <i>{step.number}</i>
        <b>{nameOf(step)}</b>
      </span>
      {sources(step).map((table) => (
        <span key={table} class="source" title={table}>
          {table}
        </span>
      ))}
      {actual && <Bars counts={counts} />}
      <span class="facts">
        <span>{actual ? counted(rows, "row", short) : `about ${counted(step.estimated_rows, "row", short)}`}</span>
        {actual && <span class={actual.seconds > time / 2 ? "slow" : ""}>{duration(actual.seconds)}</span>}
      </span>
      <span class={`movement ${movement}`} title={destination}>
        {visible(destination)}
      </span>
    </>
  );
}

function Details({ step, spool }: { step: Step; spool: number }) {
  const { actual } = step;
  const counts = actual?.rows_per_amp ?? [];
  return (
    <aside class="inspector" aria-label="Step">
      <header>
        <h2>
          Step {step.number}: {nameOf(step)}
        </h2>
        {actual && <Skew label="Skew " skew={skewOf(counts)} mean={sum(counts) / counts.length} />}
      </header>
      {actual && <Chart name={`Spool ${spool}`} counts={counts} />}
      <dl class="figures">
        <Figure name="Estimated">{number(step.estimated_rows)}</Figure>
        {actual ? (
          <>
            <Figure name="Produced">{number(sum(counts))}</Figure>
            <Figure name="Moved">{number(actual.rows_moved)}</Figure>
            <Figure name="Read">{number(actual.rows_read)}</Figure>
            <Figure name="Skipped">{number(actual.rows_skipped)}</Figure>
            <Figure name="Time">{duration(actual.seconds)}</Figure>
            {actual.bytes_sent > 0 && <Figure name="Between nodes">{bytes(actual.bytes_sent)}</Figure>}
          </>
        ) : (
          <Figure name="Confidence">{capital(step.confidence.replace(" confidence", ""))}</Figure>
        )}
      </dl>
      <p class="prose">{visible(step.text)}</p>
      {actual && sum(actual.read_per_amp) > 0 && <Chart name="Rows read" counts={actual.read_per_amp} />}
    </aside>
  );
}

export function PlanView({ plan }: { plan: Plan }) {
  const { steps } = plan;
  const times = steps.map((step) => step.actual?.seconds ?? 0);
  const [picked, pick] = useState(times.indexOf(Math.max(...times)));
  const [frame, size] = useSize<HTMLDivElement>();
  const layouts = useMemo(() => [arrange(plan, "LR"), arrange(plan, "TB")] as const, [plan]);
  const fit = ({ width, height }: { width: number; height: number }) =>
    Math.min(1, (size.width - 2) / width, (size.height - 2) / height);
  const drawn = fit(layouts[0]) >= fit(layouts[1]) ? layouts[0] : layouts[1];
  const scale = Math.max(SCALE_MIN, fit(drawn));
  const step = steps[picked];
  return (
    <div class="panes">
      <div class="diagram" ref={frame}>
        <div class="sheet" style={{ width: `${drawn.width}px`, height: `${drawn.height}px`, zoom: scale }}>
          <svg width={drawn.width} height={drawn.height} aria-hidden="true">
            <marker
              id="head"
              viewBox="0 0 8 8"
              refX="7"
              refY="4"
              markerWidth="9"
              markerHeight="9"
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0 0l8 4-8 4z" />
            </marker>
            {drawn.links.map(({ from, to, isFilter, points }) => (
              <path
                key={`${from} ${to}`}
                class={`line ${isFilter ? "filter" : steps[from]?.movement}`}
                d={curve(points)}
                marker-end="url(#head)"
              />
            ))}
          </svg>
          {drawn.links.map(({ from, to, isFilter, x, y }) => {
            const moved = steps[from]?.actual?.rows_moved;
            return (
              <span
                key={`${from} ${to}`}
                class={`label ${isFilter ? "" : steps[from]?.movement}`}
                style={{ left: `${x}px`, top: `${y}px` }}
              >
                {isFilter ? (
                  "keys"
                ) : moved ? (
                  <>
                    <b>{short(moved)}</b> moved
                  </>
                ) : (
                  `Spool ${from + 1}`
                )}
              </span>
            );
          })}
          {steps.map((step, at) => {
            const [{ x, y } = { x: 0, y: 0 }, height] = [drawn.cards[at], heightOf(step)];
            const style = {
              left: `${x - CARD_WIDTH / 2}px`,
              top: `${y - height / 2}px`,
              width: `${CARD_WIDTH}px`,
              height: `${height}px`,
            };
            return (
              <button
                key={step.number}
                type="button"
                class="step"
                aria-pressed={at === picked}
                style={style}
                onClick={() => pick(at)}
              >
                <Card step={step} change={plan.change} time={sum(times)} />
              </button>
            );
          })}
        </div>
      </div>
      {step && <Details step={step} spool={picked + 1} />}
    </div>
  );
}
