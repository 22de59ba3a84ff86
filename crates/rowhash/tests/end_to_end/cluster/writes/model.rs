//! Two tables as lists of rows. A change is made without a check, and then the lists say what it has broken.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use rowhash::Remote;

use crate::cluster::support::lines;

pub const KEY_BITS: u32 = 15;
const KEYS: i64 = 1 << KEY_BITS;

pub const TABLES: &str = "
    CREATE TABLE parent (id INTEGER NOT NULL, code BIGINT NOT NULL, n INTEGER CHECK (n >= 0 OR id < 0))
        UNIQUE PRIMARY INDEX (id) UNIQUE INDEX (code);
    CREATE SET TABLE child (k INTEGER, code BIGINT REFERENCES parent (code), v INTEGER) PRIMARY INDEX (k)";

#[derive(Clone, Default)]
pub struct Model {
    /// `id`, `code` and `n`.
    parent: Vec<[i64; 3]>,
    /// `k`, `code` and `v`. A few values of `k` have most of the rows.
    child: Vec<[i64; 3]>,
}

impl Model {
    /// Makes a random change, of a few rows or of enough to make files, and gives its SQL.
    pub fn change(&mut self, random: &mut Rng) -> String {
        let Self { parent, child } = self;
        let len = random.choice([1, 40, 700, KEYS / 2]).unwrap();
        let low = random.i64(0..=KEYS - len);
        let (range, between) = (low..low + len, format!("BETWEEN {low} AND {}", low + len - 1));
        let within = |value: i64| range.contains(&value);
        let [id, code, _] = random.choice(&*parent).copied().unwrap_or_default();
        let [k, _, v] = random.choice(&*child).copied().unwrap_or_default();
        let (key, step) = (random.i64(0..KEYS), random.i64(1..4));
        let ids: HashSet<_> = parent.iter().map(|row| row[0]).collect();
        let mut update = |chosen: &dyn Fn(&[i64; 3]) -> bool, column: usize, by: i64| {
            parent.iter_mut().filter(|row| chosen(row)).for_each(|row| row[column] += by);
        };
        match if ids.len() < 5000 { 0 } else { random.u8(..18) } {
            0 | 1 => {
                update(&|row| within(row[0]), 2, 1);
                parent.extend(range.clone().filter(|id| !ids.contains(id)).map(|id| [id, 10 * id, 0]));
                format!(
                    "MERGE INTO parent USING (SELECT i FROM numbers WHERE i {between}) AS s ON id = s.i
                     WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT (s.i, 10 * s.i, 0)"
                )
            }
            2 => {
                let code = if random.u8(..4) == 0 { code } else { 10 * key + 5 };
                parent.push([key, code, 0]);
                format!("INSERT INTO parent VALUES ({key}, {code}, 0)")
            }
            3 => {
                update(&|row| row[0] == key, 2, 7);
                parent.extend((!ids.contains(&key)).then_some([key, 10 * key, 7]));
                format!(
                    "UPDATE parent SET n = n + 7 WHERE id = {key} ELSE INSERT INTO parent ({key}, 10 * {key}, 7)"
                )
            }
            4 | 5 => {
                let by = random.choice([-1, 2, 3, 4]).unwrap();
                update(&|row| within(row[0]), 2, by);
                format!("UPDATE parent SET n = n + {by} WHERE id {between}")
            }
            6 => {
                update(&|row| within(row[0]), 0, step);
                format!("UPDATE parent SET id = id + {step} WHERE id {between}")
            }
            7 => {
                update(&|row| within(row[0]), 1, step);
                format!("UPDATE parent SET code = code + {step} WHERE id {between}")
            }
            8 => {
                update(&|row| row[1] == code, 0, KEYS);
                format!("UPDATE parent SET id = id + {KEYS} WHERE code = {code}")
            }
            9 => {
                parent.retain(|row| row[0] != id);
                format!("DELETE parent WHERE id = {id}")
            }
            10 => {
                let used: HashSet<_> = child.iter().map(|row| row[1]).collect();
                parent.retain(|row| !within(row[0]) || used.contains(&row[1]));
                format!("DELETE parent WHERE id {between} AND code NOT IN (SELECT code FROM child)")
            }
            11 | 12 => {
                let (keys, stored) =
                    (random.choice([3, 5000]).unwrap(), HashSet::<_>::from_iter(child.clone()));
                let rows =
                    parent.iter().filter(|row| within(row[0])).map(|row| [row[0] % keys, row[1], row[0]]);
                child.extend(rows.filter(|row| !stored.contains(row)));
                format!("INSERT INTO child SELECT id MOD {keys}, code, id FROM parent WHERE id {between}")
            }
            13 => {
                let rows = [[k, code, v], [key, code + random.i64(0..4) / 3, -1], [key + 1, code, -2]];
                child.extend(rows);
                let rows = rows.map(|[k, code, v]| format!("({k}, {code}, {v})"));
                format!("INSERT INTO child VALUES {}", rows.join(", "))
            }
            14 => {
                child.iter_mut().filter(|row| row[0] == k).for_each(|row| row[2] += step);
                format!("UPDATE child SET v = v + {step} WHERE k = {k}")
            }
            15 => {
                let codes: HashMap<_, _> = parent.iter().map(|row| (row[0], row[1])).collect();
                for row in child.iter_mut().filter(|row| within(row[2])) {
                    codes.get(&row[2]).inspect(|&&code| (row[0], row[1]) = (row[0] + 1, code + step / 3));
                }
                format!(
                    "UPDATE child FROM parent AS p SET k = k + 1, code = p.code + {} WHERE v = p.id AND v {between}",
                    step / 3
                )
            }
            16 => {
                child.retain(|row| !within(row[2]));
                format!("DELETE child WHERE v {between}")
            }
            _ if random.bool() => {
                child.retain(|row| row[0] != k);
                format!("DELETE child WHERE k = {k}")
            }
            _ => {
                child.clear();
                "DELETE child ALL".into()
            }
        }
    }

    /// The errors, any of which the last change may be refused with.
    pub fn faults(&self) -> Vec<u16> {
        let values = |column: usize| HashSet::<_>::from_iter(self.parent.iter().map(|row| row[column]));
        let (ids, codes) = (values(0), values(1));
        let has_orphan = self.child.iter().any(|row| !codes.contains(&row[1]));
        let faults = [
            (2801, ids.len() < self.parent.len()),
            (2802, HashSet::<_>::from_iter(&self.child).len() < self.child.len()),
            (2803, codes.len() < self.parent.len()),
            (2700, has_orphan),
            (2701, has_orphan),
            (5317, self.parent.iter().any(|row| row[2] < 0)),
        ];
        faults.into_iter().filter_map(|(number, is_there)| is_there.then_some(number)).collect()
    }

    /// By a sum that depends on every value, and by a look-up.
    #[track_caller]
    pub fn compare(&self, session: &mut Remote, random: &mut Rng, after: &str) {
        for (table, rows, [a, c]) in
            [("parent", &self.parent, ["id", "n"]), ("child", &self.child, ["k", "v"])]
        {
            let sum: i64 = rows.iter().map(|[a, b, c]| (a + 3) * (b + 5) % 1_000_003 * (c + 7)).sum();
            let sql = format!(
                "SELECT COUNT(*), COALESCE(SUM((({a} + 3) * (code + 5) MOD 1000003) * ({c} + 7)), 0) FROM {table}"
            );
            assert_eq!(
                lines(session, &sql).unwrap(),
                [format!("{}|{sum}", rows.len())],
                "{table} after {after}"
            );

            let key = random.choice(rows).map_or(0, |row| row[0]);
            let mut found =
                lines(session, &format!("SELECT code, {c} FROM {table} WHERE {a} = {key}")).unwrap();
            let mut wanted =
                Vec::from_iter(rows.iter().filter(|row| row[0] == key).map(|[_, b, c]| format!("{b}|{c}")));
            found.sort();
            wanted.sort();
            assert!(found == wanted, "key {key} of {table} after {after}");
        }
    }
}
