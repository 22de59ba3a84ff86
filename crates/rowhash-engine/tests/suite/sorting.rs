//! Sorts, TOP and windows of more rows than one run holds, in memory and on disk.

use fastrand::Rng;
use rowhash_core::{DataType, TableKind, Value};
use rowhash_engine::{Database, Options, Reply, Session};

use crate::support::{AMPLE_MEMORY, Row, TEXT, first_seed, int, load, options, query, table, text};

const MIB: usize = 1 << 20;

/// A constant primary index, a unique number, a number with ties and NULLs, and a text.
fn rows(count: i64, text_bytes: usize) -> Vec<Row> {
    let mut random = Rng::with_seed(first_seed());
    let row = |n: i64| {
        let tied = if random.u8(..20) == 0 { Value::Null } else { int(random.i64(-40..40)) };
        vec![int(0), int(n), tied, text(format!("{:x>text_bytes$}", random.u32(..5000)))]
    };
    (0..count).map(row).collect()
}

fn filled(options: &Options, rows: &[Row], index: usize) -> Database {
    let database = Database::temporary(options).unwrap();
    let mut table =
        table(TableKind::Multiset, &[DataType::Integer, DataType::Integer, DataType::Integer, TEXT]);
    table.primary_index.columns = vec![index];
    load(&database, &table, rows).unwrap();
    database
}

/// Hands each row to `take`, and holds none.
fn stream(session: &mut Session, select: &str, mut take: impl FnMut(Row)) {
    let Some(Reply::Rows(mut cursor)) = session.start_text(select).unwrap().pop() else { panic!("no rows") };
    while let Some(chunk) = session.fetch(&mut cursor).unwrap() {
        (0..chunk[0].len()).for_each(|row| take(chunk.iter().map(|column| column.value(row)).collect()));
    }
    session.finish().unwrap();
}

fn number(value: &Value) -> Option<i128> {
    if let Value::Exact(number) = value { Some(*number) } else { None }
}

#[test]
fn an_answer_larger_than_the_budget_comes_in_order() {
    let rows = rows(120_000, 100);
    let mut expected = Vec::from_iter(&rows);
    expected.sort_by_key(|row| (std::cmp::Reverse(number(&row[2])), number(&row[1])));
    for amps in [1, 5] {
        let mut session = filled(&options(amps, 8 * MIB), &rows, 1).session();
        for (top, count) in [("", rows.len()), ("TOP 75 PERCENT", 90_000), ("TOP 100001", 100_001)] {
            let mut expected = expected[..count].iter();
            let select = format!("SELECT {top} * FROM t ORDER BY c2 DESC, c1");
            stream(&mut session, &select, |row| assert_eq!(Some(&&row), expected.next(), "{select}"));
            assert_eq!(expected.len(), 0, "{select}");
        }
    }
}

#[test]
fn a_window_larger_than_the_budget_reaches_a_cursor() {
    let rows = rows(120_000, 100);
    let (mut session, mut met) = (filled(&options(2, 8 * MIB), &rows, 0).session(), 0);
    let select = "SELECT c1, c3, SUM(c1) OVER (PARTITION BY c0 ORDER BY c1 ROWS UNBOUNDED PRECEDING) FROM t";
    stream(&mut session, select, |row| {
        let n = number(&row[0]).unwrap();
        assert_eq!(row[1..], [rows[n as usize][3].clone(), int(n * (n + 1) / 2)]);
        met += 1;
    });
    assert_eq!(met, rows.len());
}

#[test]
fn answers_do_not_depend_on_amps_memory_or_the_optimizer() {
    let rows = rows(20_000, 12);
    let digest = |select: &str| {
        format!("SELECT COUNT(*), SUM(CAST(c1 AS BIGINT) * v), COUNT(v) FROM ({select}) AS s (c1, v)")
    };
    let selects = [
        "SELECT c1, DENSE_RANK() OVER (ORDER BY c3 DESC) FROM t",
        "SELECT c1, SUM(c2) OVER (ORDER BY c3, c1 ROWS BETWEEN 2500 PRECEDING AND 3 FOLLOWING) FROM t",
        "SELECT c1, LAG(c2, 700) IGNORE NULLS OVER (PARTITION BY c1 MOD 3 ORDER BY c1) FROM t",
        "SELECT c1 MOD 2, MEDIAN(c1 * c2) FROM t GROUP BY 1",
        "SELECT TOP 9000 WITH TIES c1, c2 FROM t ORDER BY c2",
        "SELECT c1, RANK() OVER (PARTITION BY c2 ORDER BY c1 MOD 100 DESC) AS r FROM t QUALIFY r <= 4",
        "SELECT c1, DENSE_RANK() OVER (ORDER BY c2) AS r FROM t QUALIFY r < 3",
        "SELECT c1, c2 FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY c3 ORDER BY c2 DESC, c1) = 1",
    ];
    let answers = |session: &mut Session| selects.map(|select| query(session, &digest(select)));
    let mut plain = filled(&options(1, AMPLE_MEMORY), &rows, 1).session();
    for select in &selects[5..] {
        assert!(query(&mut plain, &format!("EXPLAIN {select}")).concat().contains("dropped"), "{select}");
    }
    plain.execute("SET SESSION OPTIMIZER OFF").unwrap();
    let expected = answers(&mut plain);
    for (amps, spill_after_bytes) in [(5, None), (1, Some(0)), (5, Some(0))] {
        let options = Options { spill_after_bytes, ..options(amps, AMPLE_MEMORY) };
        assert_eq!(answers(&mut filled(&options, &rows, 1).session()), expected, "{amps} AMPs");
    }
}
