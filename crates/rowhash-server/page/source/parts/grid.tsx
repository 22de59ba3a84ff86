// A result's rows. Only those in sight are in the document.

import { useMemo, useState } from "preact/hooks";
import type { Rows } from "../answers";
import { visible } from "../format";
import { useSize } from "../hooks";
import { Icon } from "./icon";

/** As in the style sheet. */
const ROW_HEIGHT = 28;
const SPARE_ROWS = 12;
const CHARACTERS_MAX = 64;

export function Grid({ result: { columns, rows } }: { result: Rows }) {
  const [frame, { height }] = useSize<HTMLDivElement>();
  const [top, setTop] = useState(0);
  const [opened, setOpened] = useState<{ name: string; value: string }>();
  const widths = useMemo(() => {
    const width = (least: number, at: number) =>
      rows.reduce((most, row) => Math.max(most, (row[at] ?? "NULL").length), least);
    const each = columns.map((it, at) => width(Math.max(it.name.length, it.type.length * 0.8), at));
    return [String(rows.length).length, ...each].map((width) => Math.ceil(Math.min(width, CHARACTERS_MAX)) + 4);
  }, [columns, rows]);
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - SPARE_ROWS);
  const end = Math.min(rows.length, Math.ceil((top + height) / ROW_HEIGHT) + SPARE_ROWS);
  const cell = (value: string | null, at: number) => {
    const [{ name, numeric } = { name: "", numeric: false }, text] = [columns[at], value?.slice(0, 200)];
    const isLong = value !== null && (value.length > CHARACTERS_MAX || visible(value) !== value);
    return (
      <td key={at} class={`${numeric ? "right" : ""} ${value === null ? "null" : ""}`}>
        {isLong ? (
          <button type="button" class="link" title="Show the whole value" onClick={() => setOpened({ name, value })}>
            {visible(text ?? "")}
          </button>
        ) : (
          (text ?? "NULL")
        )}
      </td>
    );
  };
  return (
    <div class="panes">
      <div class="grid" ref={frame} onScroll={(event) => setTop(event.currentTarget.scrollTop)}>
        <table style={{ minWidth: `${widths.reduce((all, width) => all + width)}ch` }} aria-rowcount={rows.length + 1}>
          <thead>
            <tr>
              <th style={{ width: `${widths[0]}ch` }} aria-label="Row" />
              {columns.map(({ name, type, numeric }, at) => (
                <th key={at} class={numeric ? "right" : ""} style={{ width: `${widths[at + 1]}ch` }}>
                  {visible(name)}
                  <small>{type}</small>
                </th>
              ))}
              <td />
            </tr>
          </thead>
          <tbody>
            {first > 0 && <tr style={{ height: `${first * ROW_HEIGHT}px` }} />}
            {rows.slice(first, end).map((row, at) => (
              <tr key={first + at}>
                <th scope="row">{first + at + 1}</th>
                {row.map(cell)}
                <td />
              </tr>
            ))}
            {end < rows.length && <tr style={{ height: `${(rows.length - end) * ROW_HEIGHT}px` }} />}
          </tbody>
        </table>
      </div>
      {opened && (
        <aside class="inspector">
          <header>
            <h2>{visible(opened.name)}</h2>
            <button type="button" class="quiet" aria-label="Close" onClick={() => setOpened(undefined)}>
              <Icon name="close" />
            </button>
          </header>
          <pre>{opened.value.split("\n").map(visible).join("\n")}</pre>
        </aside>
      )}
    </div>
  );
}
