// CodeMirror, for Teradata's SQL. It lives in a shadow root, where its styles need no inline sheet.

import { acceptCompletion, autocompletion, type Completion, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { SQLDialect, type SQLNamespace, StandardSQL, sql } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { Compartment, StateEffect, StateField } from "@codemirror/state";
import {
  Decoration,
  drawSelection,
  EditorView,
  highlightSpecialChars,
  type KeyBinding,
  keymap,
  lineNumbers,
  placeholder,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { useEffect, useRef } from "preact/hooks";
import type { Named } from "../answers";
import { quoted } from "../format";
import { useShell } from "../hooks";

const KEYWORDS = `abort access add all alter analyze and any as asc avg begin between bt by call case cast check coalesce
  collect column comment commit constraint count create cross current_date current_timestamp database default del delete
  desc distinct drop each else end et except exec exists explain extract fallback false following for foreign format from
  full grant group hashamp hashbucket hashrow having help if in index inner ins insert intersect interval into is join key
  left like limit locking macro matched max merge min minus modify multiset no not null nullif on or order outer over
  partition password percent perm preceding preserve primary procedure qualify range_n rank recursive references rename
  replace revoke right role rollback row row_number rows sample sel select session set show statistics substring sum table
  then ties to top trim true unbounded union unique upd update user using values view volatile when where with`;
const TYPES = `bigint byte byteint char character date dec decimal double float int integer number numeric real smallint
  time timestamp varbyte varchar`;
const words = (list: string) => list.split(/\s+/).join(" ");
const dialect = SQLDialect.define({
  ...StandardSQL.spec,
  keywords: words(KEYWORDS),
  types: words(TYPES),
  caseInsensitiveIdentifiers: true,
});

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--code-keyword)" },
  { tag: tags.typeName, color: "var(--accent-text)" },
  { tag: tags.string, color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--fair)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const theme = EditorView.theme({
  "&": { height: "100%", color: "var(--text)" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { font: "13px/1.6 var(--mono)", fontVariantLigatures: "none" },
  ".cm-content": { padding: "10px 0" },
  ".cm-gutters": { background: "var(--panel)", color: "var(--faint)", border: "none", padding: "0 6px 0 10px" },
  ".cm-cursor": { borderLeftColor: "var(--text)" },
  ".cm-selectionBackground": { background: "var(--selection) !important" },
  ".cm-placeholder": { color: "var(--faint)" },
  ".cm-tooltip": { background: "var(--panel)", border: "1px solid var(--line)", boxShadow: "var(--shadow)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { font: "12px/1.8 var(--mono)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--selection)", color: "var(--text)" },
  ".cm-completionDetail": { color: "var(--muted)", fontStyle: "normal" },
  ".fault": { textDecoration: "underline wavy var(--poor)", textUnderlineOffset: "3px", textDecorationSkipInk: "none" },
});

const showFault = StateEffect.define<{ from: number; to: number } | null>();
const fault = StateField.define({
  create: () => Decoration.none,
  update(marks, { docChanged, effects }) {
    const shown = effects.find((effect) => effect.is(showFault));
    if (shown?.value)
      return Decoration.set(Decoration.mark({ class: "fault" }).range(shown.value.from, shown.value.to));
    return docChanged || shown ? Decoration.none : marks;
  },
  provide: (field) => EditorView.decorations.from(field),
});

/** Underlines the word at this line and column, or nothing. */
export function markFault(view: EditorView, place?: { line: number; column: number }) {
  const { doc } = view.state;
  if (!place || place.line > doc.lines) return view.dispatch({ effects: showFault.of(null) });
  const line = doc.line(place.line);
  const before = [...line.text].slice(0, place.column - 1).join("").length;
  const from = Math.max(0, Math.min(line.from + before, doc.length - 1));
  const to = Math.max(view.state.wordAt(from)?.to ?? 0, from + 1);
  if (to <= doc.length) view.dispatch({ effects: [showFault.of({ from, to }), EditorView.scrollIntoView(from)] });
}

function language(names: Named[], database: string, text: () => string) {
  const completion = (label: string, detail?: string): Completion => ({
    label,
    detail,
    apply: /^[a-z_]\w*$/i.test(label) ? undefined : quoted(label),
  });
  const columns = (object: Named) => object.columns.map((column) => completion(column.name, column.type));
  const level = (name: string) => name.replaceAll(".", "\\.");
  const schema: Record<string, SQLNamespace> = Object.create(null);
  for (const object of names) {
    const table = { self: completion(object.name), children: columns(object) };
    // Teradata's names ignore case, and most people type them in lower case.
    schema[`${level(object.database.toLowerCase())}.${level(object.name)}`] = table;
  }
  const support = sql({ dialect, schema, defaultSchema: database.toLowerCase(), upperCaseKeywords: true });
  // The columns of the tables that the text names, without their table in front.
  const bare = dialect.language.data.of({
    autocomplete: (context: { matchBefore(pattern: RegExp): { from: number; text: string } | null }) => {
      const word = context.matchBefore(/[\w.]+/);
      if (!word || !/^[a-z_]\w*$/i.test(word.text)) return null;
      const named = new Set(text().toLowerCase().match(/\w+/g));
      return { from: word.from, options: names.filter((it) => named.has(it.name.toLowerCase())).flatMap(columns) };
    },
  });
  return [support, bare];
}

interface Props {
  label: string;
  hint: string;
  initial?: string;
  /** These and the handlers are taken once. */
  keys?: KeyBinding[];
  onReady?(view: EditorView): void;
  onChange?(text: string): void;
}

export function Code(props: Props) {
  const { names, session } = useShell();
  const host = useRef<HTMLDivElement>(null);
  const own = useRef({ props, schema: new Compartment(), view: undefined as EditorView | undefined });
  useEffect(() => {
    const { props, schema } = own.current;
    const root = host.current?.attachShadow({ mode: "open" });
    const view = new EditorView({
      root,
      parent: root,
      doc: props.initial,
      extensions: [
        keymap.of([...(props.keys ?? []), { key: "Tab", run: acceptCompletion }, ...defaultKeymap, ...historyKeymap]),
        [lineNumbers(), history(), drawSelection(), highlightSpecialChars(), bracketMatching(), closeBrackets()],
        [autocompletion({ icons: false }), syntaxHighlighting(colours), theme, fault, schema.of([])],
        placeholder(props.hint),
        EditorView.contentAttributes.of({ "aria-label": props.label }),
        EditorView.updateListener.of(({ docChanged, state }) => docChanged && props.onChange?.(state.doc.toString())),
      ],
    });
    own.current.view = view;
    props.onReady?.(view);
    return () => view.destroy();
  }, []);
  useEffect(() => {
    const { view, schema } = own.current;
    view?.dispatch({ effects: schema.reconfigure(language(names, session.database, () => view.state.doc.toString())) });
  }, [names, session.database]);
  return <div class="code" ref={host} />;
}
