// What the server's calls give.

export interface Fault {
  number?: number;
  message: string;
  detail?: string | null;
  hint?: string | null;
  line?: number | null;
  column?: number | null;
}

export interface Session {
  user: string;
  number: number;
  database: string;
  exact: boolean;
  transaction: "none" | "open" | "failed";
  amps: number;
  version: string;
}

export interface Column {
  name: string;
  type: string;
}

export interface Rows {
  columns: (Column & { numeric: boolean })[];
  rows: (string | null)[][];
  count: number;
  /** If not, there are more rows than `count`. */
  counted: boolean;
  /** Rows are left out for their size. */
  full: boolean;
}

export type Result = (Rows | { columns?: undefined; changed?: number; duplicates?: number }) & {
  command: string | null;
  line: number;
  seconds?: number;
  plan?: Plan | null;
};

export interface Plan {
  amps: number;
  steps: Step[];
  change: string | null;
}

export interface Step {
  number: number;
  text: string;
  work: string[];
  tables: string[];
  spools: number[];
  filters: number[];
  movement: "local" | "round" | "duplicated" | "gathered" | "redistributed" | "split" | "answer";
  key: string | null;
  single_amp: boolean;
  estimated_rows: number;
  confidence: string;
  actual: {
    seconds: number;
    rows_read: number;
    rows_skipped: number;
    rows_moved: number;
    bytes_sent: number;
    read_per_amp: number[];
    rows_per_amp: number[];
  } | null;
}

export interface TableName {
  database: string;
  name: string;
}

/** A table or view. Only a stored table has a `key`: the positions of its primary index. */
export interface Named extends TableName {
  columns: Column[];
  key: number[] | null;
}

export interface TableSummary extends TableName {
  kind: string;
  index: "UPI" | "NUPI" | "PA" | "NoPI";
  key: string[];
  rows: number | null;
  bytes: number;
  skew: number;
  bars: number[];
  amp_count: number;
  amps_down: number;
}

export interface Table extends TableSummary {
  amps: number[];
  rows_per_amp: number[] | null;
  bytes_per_amp: number[];
  columns: (Column & { nullable: boolean })[];
  indexes: { unique: boolean; columns: string[] }[];
  partitioning: string[];
}

export type Placement = "exact" | "unconfirmed" | "alike";

export interface KeyWay {
  values: (string | null)[];
  hash: number;
  bucket_bits: number;
  bucket: number;
  amp: number;
  sparse: boolean;
  placement: Placement;
}

/** A row of a DBC view. */
export type Listed<Always extends string, Maybe extends string> = Record<Always, string> & Record<Maybe, string | null>;

export type OpenSession = Listed<
  | "SessionNo"
  | "UserName"
  | "State"
  | "InTransaction"
  | "Encrypted"
  | "NodeNo"
  | "LogonDateTime"
  | "RequestNum"
  | "Seen",
  "ClientProgramName" | "ClientIpAddress" | "QueryID" | "RequestStartTime" | "RequestText"
>;

export type Logged = Listed<
  | "QueryID"
  | "UserName"
  | "StartTime"
  | "ElapsedTime"
  | "ErrorCode"
  | "NumResultRows"
  | "NumChangedRows"
  | "NumOfActiveAMPs"
  | "QueryText",
  "ErrorText" | "NumRowsMoved" | "Skew" | "AMPRows"
>;

export type Node = Listed<
  "NodeNo" | "State" | "IsLeader" | "IsLocal" | "AMPs" | "FallbackAMPs" | "ActingAMPs",
  "Address"
>;

export type Amp = Listed<
  "AMPNo" | "NodeNo" | "PrimaryState" | "Buckets",
  "FallbackNodeNo" | "ActingCopy" | "ActingNodeNo" | "FallbackState"
>;

export interface System {
  status: "ok" | "degraded" | "unavailable";
  nodes: Node[];
  amps: Amp[];
  space: Listed<"Vproc" | "Perm", never>[] | null;
  moves: Listed<"Kind" | "Phase" | "TablesToMove" | "TablesMoved", "EndTime" | "WaitingFor">[] | null;
  threads: number;
  memory: { limit: number; reserved: number } | null;
}

export interface Candidate {
  columns: string[];
  types: string[];
  skew: number;
  grade: string;
  reasons: string[];
  index: string;
  current: boolean;
  placement: Placement;
  unique: boolean;
  distinct: number;
  nulls: number;
  rows_per_hash: number;
  rows_per_hash_max: number;
  collisions: number;
  heaviest: { values: (string | null)[]; rows: number }[];
  estimated: string[];
  rows_per_amp: number[];
}

export interface KeyAdvice {
  advice: { table: string; rows: number; amps: number; candidates: Candidate[]; ddl: string; notes: string[] };
  count: number;
}

export interface Change {
  before: { cost_ms: number; rows_moved: number };
  after: { cost_ms: number; rows_moved: number };
  rows_no_longer_moved: number;
}

export interface Proposal extends Change {
  kind: "primary_index" | "secondary_index" | "join_index";
  tables: string[];
  columns: string[];
  helps: number[];
  skew: [number, number] | null;
  notes: string[];
  sql: string;
}

export interface DesignAdvice extends Change {
  proposals: Proposal[];
  statements: (Change & { number: number; text: string; runs: number })[];
  skipped: { number: number; text: string; reason: string }[];
  notes: string[];
}

export interface Calls {
  logon: { token: string; session: Session };
  logoff: object;
  leave: object;
  session: Session;
  run: { results: Result[]; error: Fault | null; session: Session };
  stop: object;
  names: { objects: Named[] };
  tables: { tables: TableSummary[]; count: number };
  table: Table;
  key: KeyWay;
  sessions: OpenSession[];
  cancel: object;
  log: Logged[];
  nodes: System;
  "advice/keys": KeyAdvice;
  "advice/design": DesignAdvice;
}
