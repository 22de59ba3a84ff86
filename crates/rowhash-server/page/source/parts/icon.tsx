const PATHS = {
  sql: "M4 7l5 5-5 5M12 18h8",
  tables: "M4 5h16v14H4zM4 10h16M10 10v9",
  key: "M10 4L8 20M16 4l-2 16M5 9h15M4 15h15",
  requests: "M3 12h4l3-7 4 14 3-7h4",
  advisor: "M9.5 18h5M10.5 21h3M9 15a6 6 0 1 1 6 0z",
  nodes: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
  run: "M7 5l12 7-12 7z",
  stop: "M6 6h12v12H6z",
  plan: "M3 4h6v5H3zM3 15h6v5H3zM15 9.5h6v5h-6zM9 6.5h3v11H9M12 12h3",
  close: "M6 6l12 12M18 6L6 18",
  arrow: "M4 12h16M14 6l6 6-6 6",
  expand: "M7 14l5-5 5 5",
  shrink: "M7 10l5 5 5-5",
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
