import { useState } from "preact/hooks";
import type { Fault, Session } from "../answers";
import { call, faultOf, logon } from "../api";
import { Problem } from "../parts/widgets";

/** `reason` is why the last logon ended. */
export function Logon({ reason, onLogon }: { reason?: Fault; onLogon(session: Session): void }) {
  const [fault, setFault] = useState(reason);
  const [isBusy, setBusy] = useState(false);
  const submit = async (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    setBusy(true);
    try {
      const { token, session } = await call("logon", Object.fromEntries(new FormData(event.currentTarget)));
      logon.keep(token);
      onLogon(session);
    } catch (error) {
      setFault(faultOf(error));
      setBusy(false);
    }
  };
  return (
    <div class="logon">
      <form class="card" onSubmit={submit}>
        <div class="brand">
          <img src="icon.svg" alt="" />
          <h1>rowhash</h1>
        </div>
        <p class="muted">Log on to {location.host}</p>
        <label>
          User
          <input
            name="user"
            defaultValue="dbc"
            autocomplete="username"
            autocapitalize="none"
            spellcheck={false}
            required
          />
        </label>
        <label>
          Password
          <input name="password" type="password" autocomplete="current-password" required />
        </label>
        <Problem fault={fault} />
        <button type="submit" class="primary" disabled={isBusy}>
          Log on
        </button>
      </form>
      <a href="licenses.txt">Licences</a>
    </div>
  );
}
