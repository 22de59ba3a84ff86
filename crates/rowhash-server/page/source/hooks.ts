import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { Calls, Fault, Named, Session, TableName } from "./answers";
import { call, faultOf } from "./api";

/** What the views share. */
export interface Shell {
  session: Session;
  names: Named[];
  /** The one last picked, in whichever view. */
  table?: TableName;
  pick(table: TableName | undefined): void;
  /** Adds SQL to the editor, and shows it there. It does not run it. */
  edit(sql: string): void;
}

export const ShellContext = createContext(undefined as unknown as Shell);
export const useShell = () => useContext(ShellContext);

interface Loaded<T> {
  data?: T;
  fault?: Fault;
}

/** Makes a call whenever its input changes, and again `every` so many milliseconds while the page shows. */
export function useCall<Name extends keyof Calls>(name: Name, input: object | null, every?: number) {
  const [loaded, setLoaded] = useState<Loaded<Calls[Name]>>({});
  const json = JSON.stringify(input);
  useEffect(() => {
    if (json === "null") return setLoaded({});
    const controller = new AbortController();
    const { signal } = controller;
    const load = async (isRefresh: boolean) => {
      if (!(isRefresh && document.hidden)) {
        const outcome = await call(name, JSON.parse(json), { signal, isRefresh }).then(
          (data) => ({ data }),
          (error) => ({ fault: faultOf(error) }),
        );
        if (signal.aborted) return;
        setLoaded(outcome);
      }
      if (every) timer = setTimeout(load, every, true);
    };
    // The wait spares the server a call for each key that is typed.
    let timer = setTimeout(load, 40, false);
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [name, json, every]);
  return loaded;
}

/** A long call that the user starts, and may cancel. */
export function useTask<Name extends keyof Calls>(name: Name) {
  const [state, setState] = useState<Loaded<Calls[Name]> & { isBusy?: boolean }>({});
  const controller = useRef<AbortController | undefined>(undefined);
  useEffect(() => () => controller.current?.abort(), []);
  const start = (input: object) => {
    controller.current = new AbortController();
    setState({ isBusy: true });
    call(name, input, { signal: controller.current.signal }).then(
      (data) => setState({ data }),
      (error) => setState({ fault: faultOf(error) }),
    );
  };
  return { ...state, start, cancel: () => controller.current?.abort() };
}

/** The size of the element that is given the reference. It keeps its last while that is hidden. */
export function useSize<Element extends HTMLElement>() {
  const ref = useRef<Element>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useEffect(() => {
    const element = ref.current;
    if (!element) return;
    const observer = new ResizeObserver(() => {
      if (element.offsetWidth > 0) setSize({ width: element.offsetWidth, height: element.offsetHeight });
    });
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, size] as const;
}
