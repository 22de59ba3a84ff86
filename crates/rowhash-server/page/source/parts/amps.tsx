// A square for each AMP of a node.

import type { Amp } from "../answers";

const stateOf = (amp: Amp) => {
  if (amp.ActingCopy === null) return "poor";
  return amp.PrimaryState === "ONLINE" && (amp.FallbackState ?? "ONLINE") === "ONLINE" ? "good" : "fair";
};

function described(amp: Amp): string {
  const fallback = amp.FallbackState
    ? `; fallback on node ${amp.FallbackNodeNo} ${amp.FallbackState.toLowerCase()}`
    : "";
  return `AMP ${amp.AMPNo}: ${amp.PrimaryState.toLowerCase()}${fallback}`;
}

/** With `marked`, that AMP stands out, and the others do not show their states. */
export function AmpSquares({ amps, marked }: { amps: Amp[]; marked?: number }) {
  const size = amps.length <= 16 ? "large" : amps.length <= 256 ? "medium" : "small";
  const tone = (amp: Amp) => (marked === undefined ? stateOf(amp) : Number(amp.AMPNo) === marked ? "marked" : "plain");
  return (
    <div class={`amps ${size}`}>
      {amps.map((amp) => (
        <span key={amp.AMPNo} class={tone(amp)} title={described(amp)}>
          {size !== "small" && amp.AMPNo}
        </span>
      ))}
    </div>
  );
}
