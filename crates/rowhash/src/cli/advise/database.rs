//! `rowhash advise DIR`: advice on all of a database's tables, for a workload.
//!
//! Invariant: the text is a script that applies the advice. No name or literal can end one of its comments.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use rowhash::advisor::design::{Advice, Change, Kind, Proposal, Workload, advise};
use rowhash::advisor::keys::thousands;
use rowhash::{Code, Database, Error, Options, Result};

use super::Report;
use crate::cli::output::visible;
use crate::cli::{Stop, counted, print};

const WORKLOAD_BYTES_MAX: u64 = 64 << 20;
/// Of each list of statements. JSON has them all.
const SHOWN_MAX: usize = 10;
const EXCERPT_CHARACTERS: usize = 56;

/// The options that apply only to a whole database.
#[derive(Args)]
pub struct WholeDatabase {
    /// A script of the statements that the tables are to serve; - is standard input [default: the query log that
    /// `rowhash serve` leaves in DIR]
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
}

impl WholeDatabase {
    pub fn run(&self, directory: &Path, report: Report, options: &Options) -> Result<(), Stop> {
        if !matches!(report, Report::Text | Report::Json) {
            return Err(Error::new(Code::BadInput, "advice on a whole database comes as text or json").into());
        }
        let given = self.workload.as_deref().map(read).transpose()?;
        let mut session = Database::open_existing(directory, options)?.session();
        let advice = advise(&mut session, &given.map_or_else(|| logged(directory), Ok)?)?;
        print(|out| match report {
            Report::Json => serde_json::to_writer(&mut *out, &advice)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out)),
            _ => script(out, &advice),
        })
    }
}

fn read(path: &Path) -> Result<Workload> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(WORKLOAD_BYTES_MAX + 1).read_to_end(&mut bytes);
    let read = if path == Path::new("-") {
        fill(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut it| fill(&mut it))
    };
    if read.map_err(|cause| Error::io("read", path, &cause))? as u64 > WORKLOAD_BYTES_MAX {
        let message =
            format!("{} has more than {} MiB of statements", path.display(), WORKLOAD_BYTES_MAX >> 20);
        return Err(Error::new(Code::Limit, message).hint("A sample of them gets the same advice."));
    }
    let script = String::from_utf8(bytes)
        .map_err(|_| Error::new(Code::BadInput, format!("{} is not UTF-8 text", path.display())))?;
    Ok(Workload::parse(script.trim_start_matches('\u{FEFF}')))
}

fn logged(directory: &Path) -> Result<Workload> {
    let workload = Workload::kept(directory)?;
    if workload.is_empty() {
        return Err(Error::new(Code::BadInput, format!("{} has no query log", directory.display()))
            .detail("`rowhash serve` leaves one when it stops.")
            .hint("Give the queries with --workload FILE, or ask about one table with --table."));
    }
    Ok(workload)
}

fn script(out: &mut dyn Write, advice: &Advice) -> io::Result<()> {
    let Advice { amps, change, proposals, statements, skipped, notes } = advice;
    let runs = statements.iter().fold(0, |runs, it| it.runs.saturating_add(runs));
    let (count, amps) = (counted(statements.len() as u64, "statement"), counted(*amps as u64, "AMP"));
    comment(
        out,
        &format!(
            "{count} in {}, on {amps}. Costs and rows are the optimizer's estimates.",
            counted(runs, "run")
        ),
    )?;
    match proposals.len() {
        0 => comment(out, "No change would repay its cost.")?,
        count => comment(out, &format!("With {}: {}", counted(count as u64, "change"), effect(change)))?,
    }
    notes.iter().try_for_each(|note| comment(out, note))?;
    proposals.iter().zip(1..).try_for_each(|(it, number)| proposal(out, number, it))?;

    writeln!(out, "\n-- Statement     Runs    Cost, ms  With advice")?;
    for it in statements.iter().take(SHOWN_MAX) {
        let (number, runs, [before, after]) =
            (it.number, it.runs, [it.change.before, it.change.after].map(|it| it.cost_ms));
        comment(out, &format!("{number:>9} {runs:>8} {before:>11.2} {after:>12.2}  {}", excerpt(&it.text)))?;
    }
    if !skipped.is_empty() {
        writeln!(out, "\n-- {} could not be weighed:", counted(skipped.len() as u64, "statement"))?;
    }
    for it in skipped.iter().take(SHOWN_MAX) {
        comment(out, &format!("{:>9} {}", it.number, excerpt(&it.text)))?;
        comment(out, &format!("{:>9} {}", "", it.reason))?;
    }
    Ok(())
}

fn proposal(out: &mut dyn Write, number: usize, proposal: &Proposal) -> io::Result<()> {
    let Proposal { kind, tables, change, helps, skew, notes, sql, .. } = proposal;
    let kind = match kind {
        Kind::PrimaryIndex => "A new primary index for",
        Kind::SecondaryIndex => "A secondary index on",
        Kind::JoinIndex => "A join index on",
    };
    writeln!(out)?;
    comment(out, &format!("{number}. {kind} {}", tables.join(", ")))?;
    let mut lines = vec![format!("With it: {}", effect(change))];
    lines.extend(skew.map(|[before, after]| format!("Skew goes from {before:.0}% to {after:.0}%.")));
    if !helps.is_empty() {
        let shown = Vec::from_iter(helps.iter().take(SHOWN_MAX).map(usize::to_string)).join(", ");
        let more = helps.len().saturating_sub(SHOWN_MAX);
        let (plural, more) =
            (if helps.len() > 1 { "s" } else { "" }, (more > 0).then(|| format!(" and {more} more")));
        lines.push(format!("It helps statement{plural} {shown}{}.", more.unwrap_or_default()));
    }
    lines.iter().chain(notes).try_for_each(|line| comment(out, &format!("   {line}")))?;
    sql.split('\n').try_for_each(|line| writeln!(out, "{}", visible(line)))
}

fn effect(Change { before, after, rows_no_longer_moved: rows }: &Change) -> String {
    let count = thousands(rows.abs() as u64);
    let rows = match *rows {
        0.0 => "the same rows move".into(),
        ..0.0 => format!("{count} more rows move"),
        _ => format!("{count} of {} rows no longer move", thousands(before.rows_moved as u64)),
    };
    format!("{rows}, and the cost goes from {:.2} to {:.2} ms.", before.cost_ms, after.cost_ms)
}

fn excerpt(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace().take(EXCERPT_CHARACTERS)).join(" ");
    let end = if words.chars().count() > EXCERPT_CHARACTERS { "..." } else { "" };
    format!("{words:.EXCERPT_CHARACTERS$}{end}")
}

fn comment(out: &mut dyn Write, line: &str) -> io::Result<()> {
    writeln!(out, "-- {}", visible(line))
}
