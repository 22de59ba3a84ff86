// Calls to the server. The token is this tab's own and is no cookie, so no other page or port is ever sent it.

import type { Calls, Fault } from "./answers";

const TOKEN = "token";

export class CallError extends Error {
  constructor(readonly fault: Fault) {
    super(fault.message);
  }
}

export function faultOf(error: unknown): Fault {
  return error instanceof CallError ? error.fault : { message: String(error) };
}

/** `onEnd` is told why the server has ended the logon. */
export const logon = {
  onEnd: (_: Fault) => {},
  exists: () => sessionStorage.getItem(TOKEN) !== null,
  keep: (token: string) => sessionStorage.setItem(TOKEN, token),
  forget: () => sessionStorage.removeItem(TOKEN),
};

interface Options {
  signal?: AbortSignal;
  /** The page makes the call by itself, so it does not count as use. */
  isRefresh?: boolean;
  keepalive?: boolean;
}

export async function call<Name extends keyof Calls>(
  name: Name,
  input: object = {},
  { isRefresh, ...options }: Options = {},
): Promise<Calls[Name]> {
  const token = sessionStorage.getItem(TOKEN);
  const headers = new Headers({ "Content-Type": "application/json" });
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (isRefresh) headers.set("X-Refresh", "1");
  let response: Response;
  let body: Calls[Name] & { error: Fault };
  try {
    response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(input), ...options });
    body = await response.json();
  } catch {
    throw new CallError({ message: options.signal?.aborted ? "Cancelled." : "The server does not answer." });
  }
  if (response.ok) return body;
  if (response.status === 401 && token && token === sessionStorage.getItem(TOKEN)) {
    logon.forget();
    logon.onEnd(body.error);
  }
  throw new CallError(body.error);
}
