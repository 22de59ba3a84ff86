import { useEffect, useState } from "preact/hooks";
import { useShell } from "../hooks";
import { Heading, Tabs } from "../parts/widgets";
import { Design } from "./advisor/design";
import { Keys } from "./advisor/keys";

const TABS = ["One table", "Workload"] as const;

export function Advisor() {
  const { table } = useShell();
  const [tab, setTab] = useState<(typeof TABS)[number]>("One table");
  useEffect(() => table && setTab("One table"), [table]);
  return (
    <>
      <Heading
        name="Advisor"
        about="Which primary index spreads a table best, and which design suits your queries. It changes nothing."
      >
        <Tabs names={TABS} value={tab} onChange={setTab} />
      </Heading>
      <div class="stack" hidden={tab !== "One table"}>
        <Keys />
      </div>
      <div class="stack" hidden={tab !== "Workload"}>
        <Design />
      </div>
    </>
  );
}
