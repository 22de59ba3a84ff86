//! Times small prepared requests through the library, where no socket hides what they cost. The benchmark of
//! physical design uses it.
//!
//! Each line of standard input has one integer parameter for each request. The requests take turns, a round of
//! all the lines at a time. For each it prints its best round's seconds a request, and the rows that a round gave
//! or changed, with a digest of those that it gave.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use rowhash::{Database, Options, Outcome, params};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    directory: PathBuf,
    #[arg(required = true)]
    requests: Vec<String>,
    /// Timed rounds, after one that checks the answers
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    #[arg(long)]
    threads: Option<usize>,
    /// Make each round one transaction, whose commit is not timed
    #[arg(long)]
    one_transaction: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let Arguments { directory, requests, rounds, threads, one_transaction } = Arguments::parse();
    let mut keys = vec![Vec::<i64>::new(); requests.len()];
    for line in std::io::stdin().lines() {
        for (own, key) in keys.iter_mut().zip(line?.split_whitespace()) {
            own.push(key.parse()?);
        }
    }
    let mut session = Database::open(directory, &Options { threads, ..Options::default() })?.session();
    let mut prepared =
        requests.iter().map(|request| session.prepare(request)).collect::<Result<Vec<_>, _>>()?;
    let mut found = vec![(f64::INFINITY, 0, DefaultHasher::new()); requests.len()];
    for round in 0..=rounds {
        for ((request, keys), (best, rows, digest)) in prepared.iter_mut().zip(&keys).zip(&mut found) {
            one_transaction.then(|| session.execute("BT")).transpose()?;
            let start = Instant::now();
            for &key in keys {
                match &session.run(request, params![key])?[..] {
                    _ if round > 0 => {}
                    [Outcome::Rows(result)] => {
                        *rows += result.len() as u64;
                        result.rows().for_each(|row| format!("{row:?}").hash(digest));
                    }
                    [Outcome::Done(activity)] => *rows += activity.rows(),
                    _ => return Err("a request must be one statement".into()),
                }
            }
            if round > 0 {
                *best = best.min(start.elapsed().as_secs_f64() / keys.len() as f64);
            }
            one_transaction.then(|| session.execute("ET")).transpose()?;
        }
    }
    for (best, rows, digest) in found {
        println!("{best} {rows} {:x}", digest.finish());
    }
    Ok(())
}
