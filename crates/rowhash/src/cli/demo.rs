//! A tour on generated data: where rows live, and when they have to move.

use std::path::Path;
use std::time::Instant;

use rowhash::tpch::Data;
use rowhash::{Options, Outcome, Session};

use super::output::Format;
use super::{Stop, open, print};

const ROWS_PER_AMP: &str = "\
SELECT HASHAMP(HASHBUCKET(HASHROW(o_orderkey))) AS amp_number, COUNT(*) AS orders
FROM orders
GROUP BY 1
ORDER BY 1";

const LOCAL_JOIN: &str = "\
SELECT COUNT(*) AS late_items, SUM(l_extendedprice) AS late_revenue
FROM orders JOIN lineitem ON l_orderkey = o_orderkey
WHERE o_orderpriority = '1-urgent' AND l_receiptdate > l_commitdate";

const REDISTRIBUTED_JOIN: &str = "\
SELECT TOP 5 c_name, c_mktsegment, o_orderdate, o_totalprice
FROM orders JOIN customer ON o_custkey = c_custkey
WHERE o_orderdate = DATE '1995-03-15'
ORDER BY o_totalprice DESC";

const GLOBAL_AGGREGATE: &str = "\
SELECT l_shipmode, COUNT(*) AS items, SUM(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
GROUP BY l_shipmode
ORDER BY revenue DESC";

/// The heading, the lesson and the query of each part.
const TOUR: [(&str, &str, &str); 4] = [
    ("Rows per AMP", "The hash of a row's primary index picks the AMP that stores it.", ROWS_PER_AMP),
    (
        "A local join",
        "Orders and their items share a primary index, so they are on the same AMP already.",
        LOCAL_JOIN,
    ),
    (
        "A redistributed join",
        "Customers stay where they are. Each of the day's orders goes to the AMP that owns its customer.",
        REDISTRIBUTED_JOIN,
    ),
    (
        "A global aggregate",
        "Each AMP sums its own rows. The subtotals then meet on the AMP that their group hashes to.",
        GLOBAL_AGGREGATE,
    ),
];

pub fn run(directory: Option<&Path>, scale: f64, options: &Options) -> Result<(), Stop> {
    let database = open(directory, options)?;
    let amps = database.amp_map().amp_count();
    print(|out| writeln!(out, "Generating TPC-H at scale {scale}."))?;
    let data = database.install(|| Data::generate(scale))?;
    let start = Instant::now();
    let rows = data.load(&database)?;
    let seconds = start.elapsed().as_secs_f64();
    drop(data);
    print(|out| writeln!(out, "Loaded {rows} rows into 8 tables on {amps} AMPs in {seconds:.2} s."))?;

    let mut session = database.session();
    for (number, (heading, lesson, sql)) in (1..).zip(TOUR) {
        print(|out| writeln!(out, "\n\n== {number}. {heading} ==\n{lesson}\n\n{sql};"))?;
        show(&mut session, &format!("EXPLAIN ANALYZE {sql}"))?;
        let milliseconds = show(&mut session, sql)?;
        print(|out| writeln!(out, "\nTime: {milliseconds:.1} ms"))?;
    }
    print(|out| match directory {
        Some(directory) => {
            writeln!(out, "\nQuery the database yourself with: rowhash {}", directory.display())
        }
        None => writeln!(out, "\nTo keep the database and query it yourself, run: rowhash demo DIR"),
    })
}

/// Prints a statement's result, and returns the milliseconds that it took to run.
fn show(session: &mut Session, sql: &str) -> Result<f64, Stop> {
    let start = Instant::now();
    let outcomes = session.execute(sql)?;
    let milliseconds = start.elapsed().as_secs_f64() * 1000.0;
    if let [Outcome::Rows(result)] = &outcomes[..] {
        print(|out| Format::Table.write(out, result, true, None))?;
    }
    Ok(milliseconds)
}
