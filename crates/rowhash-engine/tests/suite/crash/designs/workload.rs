//! Random changes and queries, each run on two tables of a random physical design and on plain copies of them.
//!
//! A transaction changes both, so they must agree after any rollback or crash. The cluster's tests use this too.

use std::collections::BTreeSet;

use fastrand::Rng;
use rowhash_core::Result;

/// Runs a request, and gives the rows of its last statement.
pub type Run<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<String>>;

const COLUMNS: &str = "(k INTEGER NOT NULL, u INTEGER, g INTEGER, d DATE NOT NULL, s VARCHAR(12), v INTEGER)";
const MONTHS: &str =
    "RANGE_N(d BETWEEN DATE '2020-01-01' AND DATE '2020-12-31' EACH INTERVAL '1' MONTH, NO RANGE)";
const PLACEMENTS: &[&str] = &[
    "PRIMARY INDEX (k)",
    "PRIMARY INDEX (s)",
    "UNIQUE PRIMARY INDEX (u)",
    "NO PRIMARY INDEX",
    "PRIMARY INDEX (k) PARTITION BY MONTHS",
    "PRIMARY AMP (k) PARTITION BY COLUMN",
    "PRIMARY INDEX (g, k) PARTITION BY (CASE_N(g < 10, NO CASE, UNKNOWN), MONTHS)",
    "NO PRIMARY INDEX PARTITION BY (COLUMN, MONTHS)",
];
const UNIQUE_INDEXES: &[&str] = &["UNIQUE INDEX (u)", "UNIQUE INDEX (s, u)"];
const INDEXES: &[&str] =
    &["INDEX (g)", "INDEX (s)", "INDEX (d, v) ORDER BY VALUES (d)", "INDEX (v, k) ORDER BY HASH (k)"];
const JOIN_INDEXES: &[&str] = &[
    "JOIN INDEX @single AS SELECT g, u, s, ROWID AS r FROM @a PRIMARY INDEX (g)",
    "JOIN INDEX @sparse AS SELECT k, u, v FROM @a WHERE g < 5 PRIMARY INDEX (k)",
    "JOIN INDEX @totals AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM @a GROUP BY g PRIMARY INDEX (g)",
    "JOIN INDEX @joined AS SELECT a.k, a.v, b.s, b.g FROM @a a JOIN @b b ON a.v = b.u PRIMARY INDEX (k)",
    "JOIN INDEX @rollup AS SELECT b.g, COUNT(*) AS n, SUM(a.k) AS total FROM @a a JOIN @b b ON a.v = b.u \
     GROUP BY b.g PRIMARY INDEX (g)",
    "JOIN INDEX @outer AS SELECT b.u, b.d, a.v, a.k, a.ROWID AS r FROM @b b LEFT JOIN @a a ON a.u = b.v \
     PRIMARY INDEX (d) INDEX (k)",
    "JOIN INDEX @extremes AS SELECT s, MIN(d) AS earliest, MAX(v) AS most FROM @b GROUP BY s",
    "JOIN INDEX @unhashed AS SELECT d, g, ROWID AS r FROM @b NO PRIMARY INDEX PARTITION BY COLUMN",
    "HASH INDEX @hashed (v, s) ON @b BY (v) ORDER BY HASH (v)",
];
/// What EXPLAIN must have said in the end.
const USES: &[&str] = &[
    "two-AMP",
    "extracting row ids only",
    "without accessing the base table",
    "with a range constraint",
    "nested join",
    "row id join",
    "designed_single",
    "designed_sparse",
    "designed_totals",
    "designed_joined",
    "designed_rollup",
    "designed_outer",
    "designed_extremes",
    "designed_unhashed",
    "designed_hashed",
];

pub struct Workload {
    random: Rng,
    /// The most that one statement inserts.
    rows: usize,
    /// For `a` and `b`: each unique key, and each secondary index.
    keys: [Vec<&'static str>; 2],
    indexes: [Vec<&'static str>; 2],
    /// What has been run, for the message of a failure.
    history: Vec<String>,
    pub seen: Seen,
}

#[derive(Debug, Default)]
pub struct Seen {
    phrases: BTreeSet<&'static str>,
    refused: usize,
    accepted: usize,
    rows_found: usize,
}

impl Seen {
    /// One design cannot have every kind of index, so some of the uses may be `spared`.
    pub fn assert_thorough(&self, spared: usize) {
        let unused = Vec::from_iter(USES.iter().filter(|phrase| !self.phrases.contains(*phrase)));
        assert!(unused.len() <= spared, "no plan had {unused:?}");
        assert!(self.refused > 0 && self.accepted > 3 * self.refused && self.rows_found > 0, "{self:?}");
    }
}

impl Workload {
    /// Creates and fills the tables. Consecutive seeds go through all the placements.
    pub fn new(seed: u64, rows: usize, seen: Seen, run: Run) -> Self {
        let (random, history) = (Rng::with_seed(seed), vec![format!("seed {seed}")]);
        let mut own =
            Self { random, rows, keys: Default::default(), indexes: Default::default(), history, seen };
        let numbers = format!("SELECT day_of_calendar - 1 AS i FROM Sys_Calendar.CALENDAR WHERE i < {rows}");
        own.must(run, &format!("CREATE TABLE numbers AS ({numbers}) WITH DATA PRIMARY INDEX (i)"));
        let mut placements = Vec::new();
        for (at, name) in ["a", "b"].into_iter().enumerate() {
            let placement = PLACEMENTS[(seed as usize + 3 * at) % PLACEMENTS.len()].replace("MONTHS", MONTHS);
            let is_keyed = placement.starts_with("UNIQUE");
            let unique = UNIQUE_INDEXES.iter().skip(is_keyed.into());
            own.indexes[at] = unique.chain(INDEXES).copied().filter(|_| own.random.u8(..4) > 0).collect();
            let keys = own.indexes[at].iter().filter_map(|index| index.strip_prefix("UNIQUE INDEX "));
            own.keys[at] =
                keys.map(|key| key.trim_matches(['(', ')'])).chain(is_keyed.then_some("u")).collect();
            let indexes = own.indexes[at].join(" ");
            own.must(run, &format!("CREATE MULTISET TABLE designed_{name} {COLUMNS} {placement} {indexes}"));
            own.must(run, &format!("CREATE MULTISET TABLE plain_{name} {COLUMNS} PRIMARY INDEX (v)"));
            placements.push(placement);
        }
        own.fill(run, "a", rows);
        // Some are built from rows, and some see them come.
        let takes_hash_index = placements[1].contains("PRIMARY INDEX (") && !placements[1].contains("COLUMN");
        for index in JOIN_INDEXES.iter().filter(|index| takes_hash_index || !index.starts_with("HASH")) {
            if own.random.u8(..3) > 0 {
                own.must(run, &format!("CREATE {}", index.replace('@', "designed_")));
            }
        }
        own.fill(run, "b", rows / 8);
        own
    }

    /// Runs a few changes, and commits them or not.
    pub fn transaction(&mut self, run: Run) {
        self.choose_settings(run);
        self.must(run, "BT");
        let is_sound = (0..self.random.usize(1..4)).all(|_| self.change(run));
        if is_sound {
            self.compare_some(run, 2);
        }
        let ending = if is_sound && self.random.u8(..5) > 0 { "ET" } else { "ROLLBACK" };
        self.must(run, ending);
        self.compare_some(run, 2);
    }

    /// Compares every row, and a query of each kind.
    pub fn compare_all(&mut self, run: Run) {
        self.must(run, "SET SESSION INDEXES ALWAYS");
        let whole = ["a", "b"].map(|name| format!("SELECT * FROM @{name}"));
        self.queries().into_iter().chain(whole).for_each(|query| self.compare(run, &query));
    }

    fn fill(&mut self, run: Run, name: &str, rows: usize) {
        let insert = format!("INSERT INTO @{name} {}", self.source(rows, 0));
        for kind in ["plain_", "designed_"] {
            self.must(run, &insert.replace('@', kind));
        }
    }

    /// With so few rows a scan would mostly cost least.
    fn choose_settings(&mut self, run: Run) {
        let choice = if self.random.u8(..4) > 0 { "ALWAYS" } else { "AUTO" };
        self.must(run, &format!("SET SESSION INDEXES {choice}"));
    }

    /// Says whether the transaction can go on.
    fn change(&mut self, run: Run) -> bool {
        let at = usize::from(self.random.u8(..3) == 0);
        let name = ["a", "b"][at];
        if self.random.u8(..25) == 0
            && let Some(&index) = self.random.choice(&self.indexes[at])
        {
            let bare = index.trim_start_matches("UNIQUE ");
            self.must(run, &format!("DROP {bare} ON designed_{name}; CREATE {index} ON designed_{name}"));
            return true;
        }
        let statement = self.statement(name);
        self.must(run, &statement.replace('@', "plain_"));
        let repeats = self.keys[at].clone().into_iter().any(|key| {
            let repeated = format!("SELECT TOP 1 1 FROM plain_{name} GROUP BY {key} HAVING COUNT(*) > 1");
            !self.must(run, &repeated).is_empty()
        });
        let statement = statement.replace('@', "designed_");
        if !repeats {
            self.seen.accepted += 1;
            self.must(run, &statement);
            return true;
        }
        self.seen.refused += 1;
        let outcome = run(&statement).map_err(|error| error.number());
        assert!(
            matches!(outcome, Err(2801 | 2803)),
            "{}\n{statement} gave {outcome:?}",
            self.history.join(";\n")
        );
        false
    }

    /// Half of the rows have one `k`, so a hash can have many.
    fn source(&mut self, rows: usize, first: usize) -> String {
        let (n, salt) = (format!("(i + {first})"), self.random.u32(1..50));
        format!(
            "SELECT (i MOD 2) * (i MOD 97) AS k, NULLIF({n}, 7) AS u, NULLIF(({n} * {salt}) MOD 41, 40) AS g, \
             DATE '2020-01-01' + {n} MOD 400 AS d, \
             CASE i MOD 3 WHEN 0 THEN 's' ELSE 'S' END || TRIM(i MOD 50) AS s, ({n} + {salt}) MOD 300 AS v \
             FROM numbers WHERE i < {rows}"
        )
    }

    fn key(&mut self) -> usize {
        let within = [20, self.rows / 8, self.rows][self.random.usize(..3)];
        self.random.usize(..within)
    }

    fn filter(&mut self) -> String {
        let (u, small, day) = (self.key(), self.random.u32(..41), self.random.u32(..400));
        match self.random.u8(..11) {
            0..=2 => format!("u = {u}"),
            3 => format!("u = {u} AND s = 's{}'", u % 50),
            4 => format!("g = {small}"),
            5 => format!("s = 's{small}  '"),
            6 => format!("d BETWEEN DATE '2020-01-01' + {day} AND DATE '2020-01-01' + {day} + 3 * {small}"),
            7 => format!("k = {small} AND v < {day}"),
            8 => format!("g IN ({small}, 3) AND v > {day}"),
            9 => "g IS NULL".into(),
            _ => format!("u MOD 7 = {small} MOD 7"),
        }
    }

    fn statement(&mut self, name: &str) -> String {
        let (filter, u, step) = (self.filter(), self.key(), self.random.u32(1..4));
        let count = [3, 40, 300, self.rows / 2][self.random.usize(..4)];
        let (fresh, other) = (self.random.usize(self.rows..1 << 24), if name == "a" { "b" } else { "a" });
        let first = if self.random.u8(..5) == 0 { u } else { fresh };
        match self.random.u8(..28) {
            0..=2 => {
                format!("INSERT INTO @{name} VALUES ({step}, {first}, {step}, DATE '2020-02-02', 's1', {u})")
            }
            3..=6 => format!("INSERT INTO @{name} {}", self.source(count, first)),
            7 => format!("INSERT INTO @{name} SELECT * FROM @{name} WHERE {filter}"),
            8 | 9 => {
                format!("UPDATE @{name} SET u = u + {} WHERE {filter}", [1, fresh][self.random.usize(..2)])
            }
            10 | 11 => format!("UPDATE @{name} SET k = (k + {step}) MOD 97 WHERE {filter}"),
            12..=14 => format!("UPDATE @{name} SET v = (v + {step}) MOD 300 WHERE {filter}"),
            15 => format!("UPDATE @{name} SET v = (v + {step}) MOD 300"),
            16 => format!("UPDATE @{name} SET s = UPPER(s) || SUBSTR(' ', 1, k MOD 2) WHERE {filter}"),
            17 | 18 => {
                format!("UPDATE @{name} SET g = NULLIF((g + {step}) MOD 41, 40), d = d + 20 WHERE {filter}")
            }
            19 | 20 => format!(
                "MERGE INTO @{name} t USING ({}) x ON t.u = x.u WHEN MATCHED THEN UPDATE SET v = x.v \
                 WHEN NOT MATCHED THEN INSERT (x.k, x.u, x.g, x.d, x.s, x.v)",
                self.source(count, u + 8)
            ),
            21 => format!("DELETE @{name} WHERE u IN (SELECT v FROM @{other} WHERE {filter})"),
            22 if step == 1 => format!("DELETE @{name}; INSERT INTO @{name} {}", self.source(count, 0)),
            _ => format!("DELETE @{name} WHERE {filter}"),
        }
    }

    fn queries(&mut self) -> Vec<String> {
        let (small, day, u) = (self.random.u32(..41), self.random.u32(..400), self.key());
        let [own, other] = if self.random.bool() { ["a", "b"] } else { ["b", "a"] };
        let few = format!("(SELECT * FROM @{other} WHERE v = {day} MOD 300) x");
        let mut queries =
            Vec::from_iter((0..3).map(|_| format!("SELECT * FROM @{own} WHERE {}", self.filter())));
        queries.extend([
            format!("SELECT k, s FROM @{own} WHERE u = {u}"),
            format!("LOCKING ROW FOR ACCESS SELECT COUNT(*), MAX(v) FROM @{own} WHERE u = {u}"),
            format!("SELECT s FROM @{own} WHERE s = 's{small}'"),
            format!("SELECT d, SUM(v) FROM @{own} WHERE d < DATE '2020-01-01' + {day} GROUP BY d"),
            format!("SELECT k, COUNT(*), MIN(u) FROM @{own} WHERE g = {small} GROUP BY k"),
            format!("SELECT x.u, t.* FROM {few} JOIN @{own} t ON t.u = x.k + x.v AND t.g > 3"),
            format!("SELECT x.u, t.k, t.s FROM {few} LEFT JOIN @{own} t ON t.u = x.g AND t.v <> x.k"),
            format!("SELECT COUNT(*), SUM(t.v), SUM(t.k) FROM {few} JOIN @{own} t ON t.g = x.g"),
            format!(
                "SELECT u FROM {few} WHERE NOT EXISTS (SELECT 1 FROM @{own} t WHERE t.u = x.u AND t.s = x.s)"
            ),
            format!("SELECT u FROM {few} WHERE g IN (SELECT u FROM @{own} WHERE v > 9)"),
            format!("SELECT t.u, x.s FROM @{own} t JOIN @{other} x ON x.u = t.v WHERE t.u = {u}"),
            format!("SELECT u, v FROM @a WHERE g < 5 AND k = {small}"),
            format!("SELECT v, s, k FROM @b WHERE v = {day}"),
            format!(
                "SELECT b.u, a.v FROM @b b LEFT JOIN @a a ON a.u = b.v WHERE b.d < DATE '2020-01-01' + {day}"
            ),
            "SELECT UPPER(TRIM(s)), MIN(d), MAX(v) FROM @b GROUP BY 1".into(),
            "SELECT g, COUNT(d) FROM @b GROUP BY g".into(),
            "SELECT g, COUNT(*), SUM(v) FROM @a GROUP BY g".into(),
            format!("SELECT a.v, b.s FROM @a a JOIN @b b ON a.v = b.u WHERE a.k = {small}"),
            "SELECT b.g, SUM(a.k) FROM @a a JOIN @b b ON a.v = b.u GROUP BY b.g".into(),
        ]);
        queries
    }

    fn compare_some(&mut self, run: Run, count: usize) {
        let queries = self.queries();
        self.random.choose_multiple(queries, count).iter().for_each(|query| self.compare(run, query));
    }

    fn compare(&mut self, run: Run, query: &str) {
        let [mut plain, mut designed] =
            ["plain_", "designed_"].map(|kind| self.must(run, &query.replace('@', kind)));
        let plan = self.must(run, &format!("EXPLAIN {}", query.replace('@', "designed_")));
        let plan = Vec::from_iter(plan.iter().flat_map(|line| line.split_whitespace())).join(" ");
        self.history.truncate(self.history.len() - 3);
        plain.sort();
        designed.sort();
        let differing = plain.iter().zip(&designed).find(|(a, b)| a != b);
        let counts = [plain.len(), designed.len()];
        assert!(
            plain == designed,
            "{}\n{query}\n{plan}\n{counts:?} rows: {differing:?}",
            self.history.join(";\n")
        );
        self.seen.phrases.extend(USES.iter().filter(|phrase| plan.contains(**phrase)));
        self.seen.rows_found += plain.len();
    }

    fn must(&mut self, run: Run, request: &str) -> Vec<String> {
        self.history.push(request.into());
        run(request).unwrap_or_else(|error| panic!("{}\n{error}", self.history.join(";\n")))
    }
}
