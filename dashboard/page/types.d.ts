// The shapes of the data. src/dashboard/sql/ has the query behind each. A length of time is in seconds, a moment is in
// ISO 8601, and what is NULL in SQL is absent here.

interface Overview {
  session: { database: string; role: string; now: string };
  objects: ObjectRow[];
  problems: Problem[];
  activity: Activity[];
  shape: string;
  graph: Graph | null;
}

interface Graph {
  edges: [number, number][];
  places: Place[];
}

interface Place {
  column: number;
  ys: number[];
}

/** Which of the optional fields it has depends on its type. */
interface ObjectRow {
  id: string;
  type: "table" | "live_view" | "stream" | "task" | "pipe" | "source";
  name: string;
  oid?: number;
  state?: string;

  kind?: string;
  refresh_mode?: string;
  target_lag?: string;
  target?: number;
  lag?: number;
  time_within_lag?: number;
  max_lag?: number;
  data_timestamp?: string;

  mode?: string;
  owner?: string;
  has_data?: boolean;
  stale?: boolean;
  last_consumed_at?: string;
  key?: string[];
  consumer?: string;
  pending_rows?: number;
  pending_since?: string;

  schedule?: string;
  next_run_at?: string;
  has_failed?: boolean;
  follows_tasks?: boolean;

  directory?: string;
  pattern?: string;
  on_error?: string;
  files_loaded?: number;
  files_failed?: number;
  rows_loaded?: number;
  rows_rejected?: number;
  last_loaded_at?: string;
}

interface Problem {
  object: string;
  cause: string;
  root: string;
  since?: string;
  problem: string;
  hint?: string;
}

interface Activity {
  name: string;
  kind: string;
  stage: string;
  pid: number;
  started_at: string;
  blocked_by?: number[];
  rows_written?: number;
  rows_to_write?: number;
}

interface Query {
  owner: string;
  query: string;
  is_cut: boolean;
}

interface TableDefinition extends Query {
  refresh_mode_reason?: string;
  configured_refresh_mode: string;
  immutable_where?: string;
  table_bytes?: number;
  state_bytes?: number;
  expectations?: Expectation[];
  shards?: Shard[];
}

interface Shard {
  server: string;
  rows_received: number;
  full_reason?: string;
  last_error?: string;
}

interface Expectation {
  name: string;
  condition: string;
  on_violation: string;
  failing_rows?: number;
}

interface TableDetails {
  definition: TableDefinition | null;
  history: RefreshHistory;
}

interface RefreshHistory {
  chart: Chart;
  refreshes: Refresh[];
  has_older: boolean;
}

interface Chart {
  since?: string;
  until: string;
  slots: number;
  bars: Bar[];
}

interface Bar {
  slot: number;
  lag?: number;
  has_failed?: boolean;
  is_held_back?: boolean;
  id?: number;
}

interface Refresh {
  id?: number;
  started_at: string;
  duration: number;
  started_by: string;
  state: string;
  action?: string;
  reason?: string;
  rows_inserted?: number;
  rows_deleted?: number;
  rows_read?: number;
  lag?: number;
  error?: string;
  /** Only in a saved page. */
  steps?: Step[];
}

interface RefreshDetails {
  refresh: Refresh | null;
  steps: Step[];
}

interface Step {
  step: number;
  parent_step?: number;
  operator: string;
  rows_in?: number;
  rows_out?: number;
  rows_read?: number;
  duration?: number;
}

interface TaskDetails {
  definition: (Query & { condition?: string; timeout?: number; retries: number }) | null;
  runs: Run[];
}

interface Run {
  started_at: string;
  duration: number;
  attempt: number;
  state: string;
  error?: string;
}

interface PipeDetails {
  loads: Load[];
}

interface Load {
  file: string;
  started_at: string;
  duration: number;
  state: string;
  rows_loaded: number;
  rows_rejected: number;
  error?: string;
}

interface SourceDetails {
  log: { rows: number; bytes: number; slowest_reader?: string } | null;
}

// What the page makes of the data.

type Tone = "good" | "warning" | "bad" | "neutral";

interface Status {
  /** Empty for an object that has no state. */
  label: string;
  tone: Tone;
  icon: string;
}

/** An object, with all that the overview tells of it. */
interface Item extends ObjectRow {
  sources: Item[];
  readers: Item[];
  place: Place;
  problems: Problem[];
  status: Status;
}

/** The problems that have the same root. */
interface Incident {
  root: string;
  culprit: Item | undefined;
  /** What to tell of the root: its own problems, or else the first that it causes. */
  problems: Problem[];
  heldBack: Item[];
}

interface Pipeline {
  session: Overview["session"];
  now: number;
  items: Item[];
  byId: Map<string, Item>;
  incidents: Incident[];
  activity: Activity[];
}

interface Address {
  screen: string;
  /** The name of the screen's object, or empty. */
  name: string;
  options: URLSearchParams;
}

interface Connection {
  isPaused: boolean;
  /** Why the last request failed. */
  failure: string | null;
}

/** A screen, as it is drawn. */
interface View {
  title: string;
  content: Content;
}

type Content = Node | string | number | false | null | undefined | Content[];
type Attributes = Record<string, string | number | boolean | null | undefined>;
