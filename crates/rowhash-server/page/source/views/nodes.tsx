// Nodes and their AMPs.

import type { Node, System } from "../answers";
import { bytes, capital, counted, number, sum, visible } from "../format";
import { useCall, useShell } from "../hooks";
import { AmpSquares } from "../parts/amps";
import { Chart } from "../parts/bars";
import { Badge, Figure, Heading, Problem } from "../parts/widgets";

const STATUSES = {
  ok: ["good", "Healthy"],
  degraded: ["fair", "Degraded"],
  unavailable: ["poor", "Unavailable"],
} as const;

function NodeCard({ node, system }: { node: Node; system: System }) {
  const isCluster = system.nodes.length > 1;
  return (
    <section class="card padded" aria-label={`Node ${node.NodeNo}`}>
      <header>
        <h2>Node {node.NodeNo}</h2>
        <span class="muted mono">{node.Address}</span>
        <span class="spring" />
        {isCluster && node.IsLocal === "Y" && <Badge>This node</Badge>}
        {isCluster && node.IsLeader === "Y" && <Badge tone="accent">Leader</Badge>}
        <Badge tone={node.State === "UP" ? "good" : "poor"}>{capital(node.State.toLowerCase())}</Badge>
      </header>
      <AmpSquares amps={system.amps.filter((amp) => amp.NodeNo === node.NodeNo)} />
      <p class="muted">
        {counted(Number(node.AMPs), "AMP")}
        {isCluster && ` · fallback for ${number(node.FallbackAMPs)} · acting for ${number(node.ActingAMPs)}`}
      </p>
    </section>
  );
}

function Overview({ system }: { system: System }) {
  const { session } = useShell();
  const { nodes, amps, memory } = system;
  const [tone, status] = STATUSES[system.status];
  const perAmp = new Map(system.space?.map((row) => [row.Vproc, Number(row.Perm)]));
  const space = amps.map((amp) => perAmp.get(amp.AMPNo) ?? 0);
  return (
    <>
      <dl class="figures tiles">
        <Figure name="State">
          <span class={`dot ${tone}`} /> {status}
        </Figure>
        <Figure name="Nodes up">{`${nodes.filter((node) => node.State === "UP").length} of ${nodes.length}`}</Figure>
        <Figure name="AMPs in service">{`${number(amps.filter((amp) => amp.ActingCopy).length)} of ${number(amps.length)}`}</Figure>
        {memory && <Figure name="Memory reserved here">{`${bytes(memory.reserved)} of ${bytes(memory.limit)}`}</Figure>}
        <Figure name="Threads here">{system.threads}</Figure>
        <Figure name="Version">{session.version}</Figure>
      </dl>
      {system.moves
        ?.filter((move) => move.EndTime === null)
        .map((move) => (
          <section key={move.Kind} class="card padded">
            <header>
              <h2>{`${capital(move.Kind.toLowerCase())}: ${move.Phase.toLowerCase()}`}</h2>
              <span class="muted">{`${move.TablesMoved} of ${counted(Number(move.TablesToMove), "table")}`}</span>
            </header>
            <progress value={move.TablesMoved} max={move.TablesToMove} />
            {move.WaitingFor && <p class="muted">Waiting for {visible(move.WaitingFor)}</p>}
          </section>
        ))}
      <div class="nodes">
        {nodes.map((node) => (
          <NodeCard key={node.NodeNo} node={node} system={system} />
        ))}
      </div>
      <p class="legend muted">
        <span class="dot good" /> All copies online <span class="dot fair" /> One copy down or catching up{" "}
        <span class="dot poor" /> No copy in service
      </p>
      {sum(space) > 0 && (
        <section class="card padded">
          <Chart name={`Space per AMP, ${bytes(sum(space))} in all`} counts={space} show={bytes} />
        </section>
      )}
    </>
  );
}

export function Nodes() {
  const { data, fault } = useCall("nodes", {}, 2000);
  return (
    <main>
      <Heading name="Nodes" about="Each node of the system, and the state of its AMPs." />
      <Problem fault={fault} />
      {data && <Overview system={data} />}
    </main>
  );
}
