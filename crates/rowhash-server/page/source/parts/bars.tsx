// A bar for each AMP.

import { useState } from "preact/hooks";
import { counted, number, short, sum } from "../format";
import { isHeavy } from "./widgets";

/** Beyond it a bar would be thinner than a pixel, so each is then the fullest of several AMPs. */
const BARS_MAX = 256;
const LABELS_MAX = 8;

function bars(counts: number[]): { amp: number; count: number }[] {
  const width = Math.ceil(counts.length / BARS_MAX);
  return Array.from({ length: Math.ceil(counts.length / width) }, (_, at) => {
    const some = counts.slice(at * width, (at + 1) * width);
    const count = Math.max(...some);
    return { amp: at * width + some.indexOf(count), count };
  });
}

export function Bars({ counts, mean = sum(counts) / counts.length }: { counts: number[]; mean?: number }) {
  const shown = bars(counts);
  const most = Math.max(...counts, 1);
  const gap = shown.length <= 16 ? 0.14 : shown.length <= 72 ? 0.1 : 0;
  const path = (isHot: boolean) =>
    shown
      .map(({ count }, at) => {
        // One row must still show, and one full AMP among hundreds.
        const height = Math.max((100 * count) / most, 2.5).toFixed(1);
        const width = Math.max(1 - 2 * gap, isHot ? shown.length / 110 : 0);
        const left = Math.min(at + gap, shown.length - width);
        return count > 0 && isHeavy(count, mean) === isHot ? `M${left} 100v-${height}h${width}V100z` : "";
      })
      .join("");
  return (
    <svg
      class="bars"
      viewBox={`0 0 ${shown.length} 100`}
      preserveAspectRatio="none"
      role="img"
      data-bars={shown.length}
    >
      <title>{`From ${number(Math.min(...counts))} to ${number(Math.max(...counts))} on an AMP`}</title>
      <path d={path(false)} />
      <path class="hot" d={path(true)} />
    </svg>
  );
}

interface ChartProps {
  name: string;
  counts: number[];
  /** Their numbers, if they are not all the AMPs. */
  amps?: number[];
  show?(count: number): string;
}

/** With an axis and the mean, and the figure of the AMP under the pointer. */
export function Chart({ name, counts, amps, show }: ChartProps) {
  const [pointed, setPointed] = useState<number>();
  const shown = bars(counts);
  const [most, mean] = [Math.max(...counts), sum(counts) / counts.length];
  const bar = shown[pointed ?? -1];
  const ampAt = (at: number) => amps?.[at] ?? at;
  const told = show ?? ((count: number) => counted(count, "row"));
  const point = (event: PointerEvent & { currentTarget: HTMLElement }) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    setPointed(Math.floor(((event.clientX - left) / width) * shown.length));
  };
  return (
    <figure class="chart">
      <figcaption>
        <b>{name}</b>
        {bar ? (
          <span>{`AMP ${ampAt(bar.amp)}: ${told(bar.count)}`}</span>
        ) : (
          most > 0 && <span>{`Fullest: AMP ${ampAt(counts.indexOf(most))}, ${told(most)}`}</span>
        )}
      </figcaption>
      <div class="plot" onPointerMove={point} onPointerLeave={() => setPointed(undefined)}>
        {bar && (
          <div
            class="pointer"
            style={{ left: `${(100 * (pointed ?? 0)) / shown.length}%`, width: `${100 / shown.length}%` }}
          />
        )}
        <Bars counts={counts} />
        {most > 0 && <div class="mean" style={{ bottom: `${(100 * mean) / most}%` }} />}
      </div>
      {counts.length <= LABELS_MAX ? (
        <div class="axis each">
          {counts.map((count, at) => (
            <span key={ampAt(at)}>
              <b>{(show ?? short)(count)}</b>AMP {ampAt(at)}
            </span>
          ))}
        </div>
      ) : (
        <div class="axis">
          <span>AMP {ampAt(0)}</span>
          <span>┄ mean {(show ?? (mean < 10 ? (it: number) => it.toFixed(2) : short))(mean)}</span>
          <span>AMP {ampAt(counts.length - 1)}</span>
        </div>
      )}
    </figure>
  );
}
