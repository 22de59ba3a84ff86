//! Prints a ranking of primary indexes.
//!
//! Invariant: in text, an estimate is marked as one, and names and values cannot move the terminal's cursor.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use rowhash::advisor::keys::{Advice, Candidate, Grade, Heavy, Placement, thousands};
use rowhash::{DataType, ResultSet, Value};
use rowhash_core::VectorBuilder;
use rowhash_expr::input::ANY_TEXT;
use serde::Serialize;

use super::Report;
use crate::cli::output::{Format, visible};
use crate::cli::screen::Screen;

/// With more AMPs, a few stand for them all.
const BARS_MAX: usize = 16;
const BAR_COLUMNS: u64 = 36;
const PROSE_COLUMNS: usize = 100;
const BOLD: Style = Style::new().bold();

/// A candidate and its rank, from 1.
type Ranked<'a> = (&'a Candidate, usize);

pub fn write(out: &mut dyn Write, report: Report, advice: &Advice, shown: &[Ranked]) -> io::Result<()> {
    match report {
        Report::Text => text(out, advice, shown, Screen::of(io::stdout())),
        Report::Json => json(out, advice, shown),
        Report::Csv => Format::Csv.write(out, &ranking(shown, &FIGURES), false, None),
        Report::Markdown => Format::Markdown.write(out, &ranking(shown, &FIGURES), false, None),
    }
}

/// A list with a candidate on each line. The best also has the DDL and the notes.
fn json(out: &mut dyn Write, advice: &Advice, shown: &[Ranked]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Item<'a> {
        rank: usize,
        #[serde(flatten)]
        candidate: &'a Candidate,
        #[serde(skip_serializing_if = "Option::is_none")]
        ddl: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        notes: Option<&'a [String]>,
    }
    write!(out, "[")?;
    for &(candidate, rank) in shown {
        let (ddl, notes) = (rank == 1).then_some((&*advice.ddl, &*advice.notes)).unzip();
        writeln!(out, "{}", if rank == 1 { "" } else { "," })?;
        serde_json::to_writer(&mut *out, &Item { rank, candidate, ddl, notes })?;
    }
    writeln!(out, "\n]")
}

/// A column of the ranking.
type Figure = (&'static str, DataType, fn(Ranked) -> Value);

const HUNDREDTHS: DataType = DataType::Decimal { precision: 18, scale: 2 };
const FIGURES: [Figure; 12] = [
    ("rank", DataType::Integer, |(_, rank)| Value::Exact(rank as i128)),
    ("columns", ANY_TEXT, |(it, _)| Value::Text(it.columns.join(", ").into())),
    ("grade", ANY_TEXT, |(it, _)| Value::Text(it.grade.name().into())),
    ("skew", HUNDREDTHS, |(it, _)| Value::Exact((100.0 * it.skew).round() as i128)),
    ("placement", ANY_TEXT, |(it, _)| Value::Text(it.placement.name().into())),
    ("reasons", ANY_TEXT, |(it, _)| Value::Text(it.reasons.join("; ").into())),
    ("distinct", DataType::BigInt, |(it, _)| Value::Exact(it.distinct.into())),
    ("nulls", DataType::BigInt, |(it, _)| Value::Exact(it.nulls.into())),
    ("rows_per_hash", HUNDREDTHS, |(it, _)| Value::Exact((100.0 * it.rows_per_hash).round() as i128)),
    ("rows_per_hash_max", DataType::BigInt, |(it, _)| Value::Exact(it.rows_per_hash_max.into())),
    ("collisions", DataType::BigInt, |(it, _)| Value::Exact(it.collisions.into())),
    ("estimated", ANY_TEXT, |(it, _)| Value::Text(it.estimated.join(" ").into())),
];
/// Text has so many of them in its table, and the rest under each candidate.
const SUMMARY_FIGURES: usize = 6;

fn ranking(shown: &[Ranked], figures: &[Figure]) -> ResultSet {
    let vector = |&(_, data_type, value): &Figure| {
        VectorBuilder::from_values(data_type.layout(), &Vec::from_iter(shown.iter().copied().map(value)))
    };
    ResultSet {
        columns: figures.iter().map(|&(title, data_type, _)| (title.into(), data_type)).collect(),
        formats: vec![None; figures.len()].into(),
        chunks: vec![figures.iter().map(vector).collect()],
        profile: None,
    }
}

fn text(out: &mut dyn Write, advice: &Advice, shown: &[Ranked], screen: Screen) -> io::Result<()> {
    let (rows, amps) = (counted(advice.rows, "row"), counted(advice.amps as u64, "AMP"));
    writeln!(out, "{}: {rows} on {amps}\n", screen.paint(BOLD, &visible(&advice.table)))?;
    Format::Table.write(out, &ranking(shown, &FIGURES[..SUMMARY_FIGURES]), false, None)?;
    for &ranked in shown.iter().filter(|_| advice.rows > 0) {
        details(out, ranked, advice.rows, screen)?;
    }
    let has_estimates = shown.iter().any(|(it, _)| !it.estimated.is_empty());
    let estimates = "A ~ marks what was found from a sample of the values. Rows per AMP, skew and NULLs are always exact.";
    let width = screen.columns.min(PROSE_COLUMNS);
    for note in advice.notes.iter().map(String::as_str).chain(has_estimates.then_some(estimates)) {
        writeln!(out, "\n{}", textwrap::fill(&visible(note), width))?;
    }
    match &*advice.ddl {
        "" => writeln!(out, "\nThe table has the best of these already."),
        ddl => writeln!(out, "\n{}", Vec::from_iter(ddl.split('\n').map(visible)).join("\n")),
    }
}

fn details(out: &mut dyn Write, (it, rank): Ranked, rows: u64, screen: Screen) -> io::Result<()> {
    let name = screen.paint(BOLD, &format!("{rank}. {}", visible(&it.columns.join(", "))));
    let current = if it.current { ", the table's primary index" } else { "" };
    writeln!(out, "\n{name} ({}){current}", it.types.join(", "))?;
    let placement = match it.placement {
        Placement::Exact => "Each row is on the AMP that Teradata would give it.",
        Placement::Unconfirmed => "The placement is meant to be Teradata's, but that is unconfirmed.",
        Placement::Alike => "The placement is only statistically like Teradata's.",
    };
    writeln!(out, "   Skew factor {:.2}. {placement}", it.skew)?;
    let about = |field| if it.is_estimated(field) { "~" } else { "" };
    writeln!(
        out,
        "   {}{}, {}, {}{:.2} rows per hash (at most {}{}), {}{}",
        about("distinct"),
        counted(it.distinct, "distinct value"),
        counted(it.nulls, "NULL"),
        about("rows_per_hash"),
        it.rows_per_hash,
        about("rows_per_hash_max"),
        thousands(it.rows_per_hash_max),
        about("collisions"),
        counted(it.collisions, "collision"),
    )?;
    if !it.heaviest.is_empty() {
        let values = Vec::from_iter(it.heaviest.iter().map(|value| heavy(value, &it.types, rows))).join(", ");
        let lines = textwrap::Options::new(screen.columns).initial_indent("   ").subsequent_indent("     ");
        writeln!(out, "{}", textwrap::fill(&format!("{}Heaviest: {values}", about("heaviest")), lines))?;
    }
    let colour = match it.grade {
        Grade::Good => AnsiColor::Green,
        Grade::Fair => AnsiColor::Yellow,
        Grade::Poor => AnsiColor::Red,
    };
    chart(&it.rows_per_amp, |bar| screen.paint(colour.on_default(), bar))
        .iter()
        .try_for_each(|line| writeln!(out, "   {line}"))
}

/// Such as `'AIR' (858,104 rows, 14%)`.
fn heavy(Heavy { values, rows }: &Heavy, types: &[String], all: u64) -> String {
    let shown = |(value, of): (&Option<String>, &String)| match value {
        None => "NULL".into(),
        Some(text) if of.contains("CHAR") => format!("'{}'", visible(text).replace('\'', "''")),
        Some(other) => other.clone(),
    };
    let values = Vec::from_iter(values.iter().zip(types).map(shown)).join(" / ");
    match 100 * rows / all {
        0 => format!("{values} ({} rows)", thousands(*rows)),
        percent => format!("{values} ({} rows, {percent}%)", thousands(*rows)),
    }
}

/// A bar for each AMP, or for the extremes and the quartiles of many.
fn chart(rows_per_amp: &[u64], paint: impl Fn(&str) -> String) -> Vec<String> {
    let mut bars = Vec::from_iter((0..rows_per_amp.len()).map(|amp| (amp, String::new())));
    if bars.len() > BARS_MAX {
        bars.sort_by_key(|&(amp, _)| std::cmp::Reverse(rows_per_amp[amp]));
        let emptiest = match rows_per_amp.iter().filter(|&&rows| rows == 0).count() {
            0 | 1 => "emptiest".into(),
            empty => format!("one of {} with no rows", thousands(empty as u64)),
        };
        let last = bars.len() - 1;
        let places = [0, 1, 2, last / 4, last / 2, last - last / 4, last];
        let words = ["fullest", "second", "third", "upper quartile", "median", "lower quartile", &emptiest];
        bars =
            places.into_iter().zip(words).map(|(place, word)| (bars[place].0, format!("  {word}"))).collect();
    }
    let most = rows_per_amp.iter().copied().fold(1, u64::max);
    let (amp_width, rows_width) = ((rows_per_amp.len() - 1).to_string().len(), thousands(most).len());
    let line = |(amp, word): (usize, String)| {
        let rows = rows_per_amp[amp];
        let eighths = (8 * BAR_COLUMNS * rows).div_ceil(most) as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let bar = paint(&format!("{bar:0$}", BAR_COLUMNS as usize));
        format!("AMP {amp:amp_width$} {bar} {:>rows_width$}{word}", thousands(rows))
    };
    bars.into_iter().map(line).collect()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count), if count == 1 { "" } else { "s" })
}
