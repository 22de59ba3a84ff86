// The page: the logon, and then the views. Preact writes all names and data as text nodes, and the server's policy
// forbids any other way.

import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Fault, Session, TableName } from "./answers";
import { call, faultOf, logon } from "./api";
import { counted, visible } from "./format";
import { ShellContext, useCall } from "./hooks";
import { Icon } from "./parts/icon";
import { Advisor } from "./views/advisor";
import { Editor } from "./views/editor";
import { Key } from "./views/key";
import { Logon } from "./views/logon";
import { Nodes } from "./views/nodes";
import { Requests } from "./views/requests";
import { Tables } from "./views/tables";

const VIEWS = {
  sql: "SQL",
  tables: "Tables",
  key: "Row hash",
  requests: "Requests",
  advisor: "Advisor",
  nodes: "Nodes",
};
type View = keyof typeof VIEWS;
const views = Object.keys(VIEWS) as View[];
const currentView = () => views.find((view) => location.hash === `#${view}`) ?? "sql";

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

function Console({ first, onLogoff }: { first: Session; onLogoff(): void }) {
  const [session, setSession] = useState(first);
  const [view, setView] = useState(currentView);
  const [table, pick] = useState<TableName>();
  const [addition, setAddition] = useState<{ sql: string }>();
  // Names are read again after the editor has changed a definition, and on each change of view.
  const [definitions, setDefinitions] = useState(0);
  const names = useCall("names", { definitions, view }).data?.objects ?? NO_NAMES;
  useEffect(() => {
    const follow = () => setView(currentView());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const edit = (sql: string) => {
    location.hash = "sql";
    setView("sql");
    setAddition({ sql });
  };
  return (
    <ShellContext.Provider value={{ session, names, table, pick, edit }}>
      <div class="shell">
        <nav>
          <div class="brand">
            <img src="icon.svg" alt="" />
            <span>rowhash</span>
          </div>
          {views.map((name) => (
            <a key={name} href={`#${name}`} aria-label={VIEWS[name]} aria-current={name === view ? "page" : undefined}>
              <Icon name={name} />
              <span>{VIEWS[name]}</span>
            </a>
          ))}
          <footer>
            <div class="who">
              <b>{visible(session.user)}</b>
              <small>
                Session {session.number} · {counted(session.amps, "AMP")}
              </small>
            </div>
            <button type="button" aria-label="Switch theme" onClick={switchTheme}>
              <Icon name="theme" />
              <span>Switch theme</span>
            </button>
            <button type="button" aria-label="Log off" onClick={onLogoff}>
              <Icon name="leave" />
              <span>Log off</span>
            </button>
          </footer>
        </nav>
        {/* These two go on working while another view shows. */}
        <main hidden={view !== "sql"} class="editor">
          <Editor addition={addition} onSession={setSession} onDefine={() => setDefinitions((count) => count + 1)} />
        </main>
        <main hidden={view !== "advisor"}>
          <Advisor />
        </main>
        {view === "tables" && <Tables />}
        {view === "key" && <Key />}
        {view === "requests" && <Requests />}
        {view === "nodes" && <Nodes />}
      </div>
    </ShellContext.Provider>
  );
}

const NO_NAMES: never[] = [];

function Page() {
  // `undefined` while an earlier logon of this tab is being looked up.
  const [session, setSession] = useState<Session | null | undefined>(logon.exists() ? undefined : null);
  const [reason, setReason] = useState<Fault>();
  useEffect(() => {
    logon.onEnd = (fault) => {
      setReason(fault);
      setSession(null);
    };
    if (logon.exists()) call("session").then(setSession, (error) => logon.onEnd(faultOf(error)));
    addEventListener("pagehide", () => logon.exists() && call("leave", {}, { keepalive: true }).catch(() => {}));
  }, []);
  const logOff = async () => {
    await call("logoff").catch(() => {});
    sessionStorage.clear();
    setReason(undefined);
    setSession(null);
  };
  if (session === undefined) return null;
  return session ? <Console first={session} onLogoff={logOff} /> : <Logon reason={reason} onLogon={setSession} />;
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
render(<Page />, document.body.appendChild(document.createElement("div")));
