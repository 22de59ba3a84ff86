//! Times queries through the library, from their text to Arrow. The wide benchmark uses it.
//!
//! It reports as `rowhash --timer --format csv` does, but does not time the printing.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;
use rowhash::export::{Export, ExportOptions};
use rowhash::{Database, Options, Outcome, Piece, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    directory: PathBuf,
    #[arg(short = 'c', required = true)]
    queries: Vec<String>,
    #[arg(long)]
    threads: Option<usize>,
}

fn main() -> Result<()> {
    let Arguments { directory, queries, threads } = Arguments::parse();
    let mut session = Database::open(directory, &Options { threads, ..Options::default() })?.session();
    for query in queries {
        let start = Instant::now();
        let Some(Outcome::Rows(mut result)) = session.execute(&query)?.pop() else {
            panic!("not a query: {query}")
        };
        std::hint::black_box(result.to_arrow()?);
        eprintln!("Time: {:.3} ms", start.elapsed().as_secs_f64() * 1000.0);
        let mut export = Export::create(Path::new("-"), &ExportOptions::default())?;
        let chunks = std::mem::take(&mut result.chunks);
        export.take(Piece::Start(result))?;
        chunks.into_iter().try_for_each(|chunk| export.take(Piece::Rows(chunk)))?;
        export.finish()?;
    }
    Ok(())
}
