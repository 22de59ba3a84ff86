//! EXPLAIN: a program in numbered steps, in the phrases that Teradata's users look for.

mod confidence;
mod index;
mod outline;
mod partitions;
mod split;

use std::fmt::Display;

use rowhash_core::{ColumnId, LockMode, TableDef};
use rowhash_expr::Expr;

use self::confidence::Confidence;
pub use self::outline::Outline;
use crate::logical::{JoinKind, Limit, LimitSize, SortKey};
use crate::profile::{Profile, StepProfile};
use crate::steps::{
    Aggregation, Feed, Input, Join, Numbering, Operator, Phase, Placement, Program, Relation, Sample,
    SpoolId, Step, Top,
};

use crate::{Action, Bound, Catalog, JoinMethod, LockNeed, Modify, RowSource, Verb};

const END_TRANSACTION: &str =
    "send out an END TRANSACTION step to all AMPs involved in processing the request.";
const LINE_WIDTH: usize = 100;
/// Generated SQL can have conditions of megabytes.
const CONDITION_CHARS_MAX: usize = 600;
const AMPS_LISTED_MAX: usize = 16;

/// The lines that explain `statement`, whose query is `program`, with measurements if that was run.
pub fn explain(
    statement: &Bound,
    program: Option<&Program>,
    profile: Option<&Profile>,
    catalog: &dyn Catalog,
) -> Vec<String> {
    let mut steps = match (program, &statement.action) {
        (Some(program), _) => program_steps(statement, program, profile, catalog),
        (None, Action::Modify(modify)) => direct_steps(statement, modify),
        _ => unreachable!("the binder refuses to explain it"),
    };
    let sent = |bytes| match program {
        Some(program) if program.is_spread => format!(" {} bytes were sent between nodes.", number(bytes)),
        _ => String::new(),
    };
    let spilled = |bytes| match bytes {
        0 => String::new(),
        _ => format!(" {} bytes were spilled to disk.", number(bytes)),
    };
    let mut lines = Vec::new();
    let mut paragraph = |label: &str, text: &str| {
        let label = format!("{label:>4} ");
        let options = textwrap::Options::new(LINE_WIDTH).initial_indent(&label).subsequent_indent("     ");
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        lines.extend(textwrap::wrap(text, options).into_iter().map(String::from));
    };
    let mut ending = match program.filter(|_| change(&statement.action).is_none()) {
        Some(program) => {
            format!("The contents of Spool {} are sent back to the user as the result.", program.steps.len())
        }
        None => "No rows are returned to the user.".into(),
    };
    if steps.len() > 1 {
        steps.push((END_TRANSACTION.into(), None));
    }
    for (at, (text, measured)) in steps.iter().enumerate() {
        let opening = match at {
            0 => "First, we",
            _ if at + 1 == steps.len() => "Finally, we",
            1 => "Next, we",
            _ => "We",
        };
        paragraph(&format!("{})", at + 1), &format!("{opening} {text}"));
        measured.inspect(|it| {
            paragraph("", &(measurements(it) + &sent(it.bytes_sent) + &spilled(it.bytes_spilled)))
        });
    }
    if let Some(profile) = profile {
        let (time, moved) = (profile.time().as_secs_f64() * 1e3, rows(profile.rows_moved()));
        ending += &format!(" The steps took {time:.3} ms in all, with {moved} moved between AMPs.");
        ending += &(sent(profile.bytes_sent()) + &spilled(profile.bytes_spilled()));
    }
    paragraph("->", &ending);
    lines
}

/// Each step's text, and its measurements.
type Steps<'a> = Vec<(String, Option<&'a StepProfile>)>;

fn lock_step<'a>(statement: &Bound, needs: Vec<LockNeed>) -> Steps<'a> {
    let table_locks = needs.into_iter().filter(|need| need.hash.is_none()).map(|need| {
        let mode = need.under(&statement.locking).0.to_string().to_lowercase();
        format!("lock {} for {mode}", qualified(need.table))
    });
    let table_locks = table_locks.collect::<Vec<_>>().join(", and we ");
    Vec::from_iter((!table_locks.is_empty()).then(|| (table_locks + ".", None)))
}

fn program_steps<'a>(
    statement: &Bound,
    program: &Program,
    profile: Option<&'a Profile>,
    catalog: &dyn Catalog,
) -> Steps<'a> {
    let target = if let Action::Modify(modify) = &statement.action { Some(&modify.table) } else { None };
    let mut steps = lock_step(statement, program.lock_needs(target));
    steps.extend(partitions::emptied(&statement.action, program).map(|step| (step, None)));
    let (first_number, last_uses) = (steps.len() + 1, program.last_uses());
    let confidences = Confidence::of_steps(program, catalog);
    for (at, step) in program.steps.iter().enumerate() {
        steps.push((
            Narrator { program, at, first_number, last_uses: &last_uses }.step(step, confidences[at]),
            profile.map(|profile| &profile.steps[at]),
        ));
    }
    let spool = program.steps.len();
    let change = change(&statement.action)
        .map(|change| format!("{change} from Spool {spool} (Last Use).{}", dealing(&statement.action)));
    steps.extend(change.map(|change| (change, None)));
    steps
}

/// For a change that reads no rows: INSERT VALUES, or DELETE of the whole table.
fn direct_steps<'a>(statement: &Bound, modify: &Modify) -> Steps<'a> {
    let table = qualified(&modify.table);
    let count = match &modify.source {
        RowSource::Values(columns) => Some(columns[0].len()),
        RowSource::Expressions(rows) => Some(rows.len()),
        RowSource::AllRows | RowSource::Query(_) => None,
    };
    let step = match count {
        Some(1) => format!("do a single-AMP INSERT into {table}."),
        Some(count) if modify.table.has_no_index() => {
            format!("do a single-AMP INSERT of {} into {table}.", rows(count as u64))
        }
        Some(count) => format!("do an INSERT of {} into {table}, each on its own AMP.", rows(count as u64)),
        None => format!("do an all-AMPs DELETE from {table} of all rows, without reading any."),
    };
    let whole = LockNeed { table: &modify.table, hash: None, mode: LockMode::Write };
    let needs = count.is_none_or(|count| count > Modify::FEW_ROWS_MAX).then_some(whole);
    let mut steps = lock_step(statement, Vec::from_iter(needs));
    steps.push((step, None));
    steps
}

/// What the statement does with its query's rows, unless it just returns them.
fn change(action: &Action) -> Option<String> {
    let (step, table) = match action {
        Action::Modify(Modify { verb, table, .. }) => match verb {
            Verb::Insert | Verb::Merge => ("a MERGE into", qualified(table)),
            Verb::Update => ("a MERGE Update to", qualified(table)),
            Verb::Delete => ("a MERGE DELETE to", qualified(table)),
        },
        Action::CreateTable { table, .. } | Action::AlterTable { new: table, .. } => {
            ("a MERGE into the new", qualified(table))
        }
        _ => return None,
    };
    Some(format!("do {step} {table}"))
}

/// How a query's rows find their AMPs, if the table has no primary index to say.
fn dealing(action: &Action) -> String {
    let table = match action {
        Action::Modify(modify) if modify.matched.is_none() => &*modify.table,
        Action::CreateTable { table, .. } | Action::AlterTable { new: table, .. } => table,
        _ => return String::new(),
    };
    let Some(query) = action.query().filter(|_| table.has_no_index()) else { return String::new() };
    match query.outputs.get(table.columns.len()) {
        None => " Blocks of rows are dealt out to the AMPs in turn.".into(),
        Some(_) if query.amp.is_some() => " Each row is appended locally, on the AMP that has it.".into(),
        Some((_, keys)) => format!(" The rows are redistributed by the hash code of ({keys}) to all AMPs."),
    }
}

/// A few words on the step at this position.
pub fn step_title(program: &Program, at: usize) -> String {
    let (step, narrator) = (&program.steps[at], Narrator { program, at, first_number: 1, last_uses: &[] });
    let work = step.all_operators().find_map(step_name).unwrap_or("RETRIEVE step");
    let inputs = list(step.inputs().map(|input| narrator.relation(&input.relation)));
    format!("{work} from {inputs} into Spool {}", at + 1)
}

fn qualified(table: &TableDef) -> String {
    format!("{}.{}", table.database, table.name)
}

fn measurements(step: &StepProfile) -> String {
    let counts = &step.rows_per_amp;
    let per_amp = match (counts.iter().min(), counts.iter().max()) {
        (Some(&least), Some(&most)) if counts.len() > AMPS_LISTED_MAX => {
            format!("{} to {}", number(least), number(most))
        }
        _ => counts.iter().map(|&count| number(count)).collect::<Vec<_>>().join(" | "),
    };
    format!(
        "Actual: {:.3} ms, {} read, {} skipped, {} moved between AMPs, {} produced (rows per AMP: {per_amp}).",
        step.time.as_secs_f64() * 1e3,
        rows(step.rows_read),
        rows(step.rows_skipped),
        rows(step.rows_moved),
        rows(counts.iter().sum()),
    )
}

pub fn number(count: u64) -> String {
    let digits = count.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

fn rows(count: u64) -> String {
    format!("{} row{}", number(count), if count == 1 { "" } else { "s" })
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// What Teradata calls a step that does this.
fn step_name(operator: &Operator) -> Option<&'static str> {
    Some(match operator {
        Operator::Join(_) => "JOIN step",
        Operator::Aggregate(Aggregation { phase: Phase::Partial, .. }) => "partial SUM step to aggregate",
        Operator::Aggregate(_) => "SUM step to aggregate",
        Operator::Window(..) | Operator::Number(Numbering::Consecutive, _) => "STAT FUNCTION step",
        Operator::Sample(_) => "SAMPLING step",
        _ => return None,
    })
}

struct Narrator<'a> {
    program: &'a Program,
    at: usize,
    /// The number that the program's first step is shown with.
    first_number: usize,
    last_uses: &'a [usize],
}

impl Narrator<'_> {
    fn step(&self, step: &Step, confidence: Confidence) -> String {
        let reach = index::reach(step);
        let mut text = match &step.feeds[..] {
            [only] => format!("do {reach} {}", self.feed(&only.input, &step.operators)),
            feeds => {
                let each = feeds
                    .iter()
                    .map(|Feed { input, operators }| format!(" We do a {}", self.feed(input, operators)));
                let rest = self.operators(None, &step.operators);
                format!(
                    "execute the following steps in parallel.{} Their rows are taken together.{rest}",
                    each.collect::<String>()
                )
            }
        };
        let (spool, estimate) = (self.at + 1, rows(step.estimated_rows.round() as u64));
        text += &format!(
            " The result {} The size of Spool {spool} is estimated with {confidence} to be {estimate}.",
            self.destination(step)
        );
        if let Placement::Round { seed } = step.placement {
            let repeated = self.program.repeated_steps(seed, self.at);
            text += &format!(
                " If one or more rows are inserted into Spool {spool}, they replace those of Spool {}, and we go to step {}. In the end Spool {spool} has the rows of every round.",
                seed.0 + 1,
                self.first_number + repeated[0],
            );
        }
        text
    }

    fn feed(&self, input: &Input, operators: &[Operator]) -> String {
        let work = operators.iter().find_map(step_name).unwrap_or("RETRIEVE step");
        let merges =
            operators.iter().find_map(Operator::as_join).is_some_and(|join| join.method == JoinMethod::Merge);
        format!(
            "{work} from {}.{}",
            self.input(input, merges),
            self.operators(Some(self.relation(&input.relation)), operators)
        )
    }

    /// A sentence for each operator that merits one. The first that has a name was announced with `source`.
    fn operators(&self, mut source: Option<String>, operators: &[Operator]) -> String {
        let mut text = String::new();
        for operator in operators {
            let name = step_name(operator);
            let left = source.take_if(|_| name.is_some());
            if let Some(name) = name.filter(|_| left.is_none() && operator.as_join().is_none()) {
                text += &format!(" We do a {name} from the result.");
            }
            let sentence = match operator {
                Operator::Compute(_) | Operator::Rename(_) | Operator::Number(Numbering::Amp, _) => continue,
                Operator::Filter(conditions) => {
                    format!("Rows are kept with a condition of {}.", self.conditions(conditions))
                }
                Operator::Join(join) => self.join(&left.unwrap_or("The result".into()), join),
                Operator::Aggregate(aggregation) => self.aggregation(aggregation),
                Operator::Top(top, _) => self.top(top),
                Operator::Window(window, _) => {
                    format!("We compute {}.", window.describe(&self.program.columns))
                }
                Operator::Contenders(it) => format!(
                    "Rows that cannot be among the first {} of their partition by ({}) are dropped.",
                    it.rows,
                    self.order(&[it.key])
                ),
                Operator::Number(Numbering::Consecutive, _) => "The rows are numbered where they are.".into(),
                Operator::Number(Numbering::Random, _) => "Each row is given a random number.".into(),
                Operator::Sample(sample) => Self::sample(sample),
            };
            text += &format!(" {sentence}");
        }
        text
    }

    fn sample(Sample { sizes, with_replacement, .. }: &Sample) -> String {
        let sizes = list(sizes.iter().map(|size| match *size {
            LimitSize::Rows(count) => rows(count),
            LimitSize::Percent(percent) => format!("{percent} percent of the rows"),
        }));
        format!(
            "Samples are specified as {sizes}, {} replacement.",
            if *with_replacement { "with" } else { "without" }
        )
    }

    fn relation(&self, relation: &Relation) -> String {
        match relation {
            Relation::OneRow => "a single constant row".into(),
            Relation::Values(listing, _) if listing.name.is_empty() => "a list of constant rows".into(),
            Relation::Values(listing, _) if listing.database.is_empty() => {
                "the changed rows or their partners".into()
            }
            Relation::Values(listing, _) => format!("{}.{}", listing.database, listing.name),
            Relation::Table(access) => qualified(&access.table),
            Relation::Spool(spool) => format!("Spool {}", spool.0 + 1),
        }
    }

    fn input(&self, input: &Input, merges: bool) -> String {
        let scan = if merges { "a RowHash match scan" } else { "an all-rows scan" };
        let mut text = self.relation(&input.relation);
        let mut conditions = input.conditions.clone();
        let mut condition_phrase = "a condition";
        match &input.relation {
            Relation::OneRow | Relation::Values(..) => {}
            Relation::Spool(spool) => text += &format!("{} by way of {scan}", self.last_use(*spool)),
            Relation::Table(access) => {
                text.insert_str(0, &partitions::reached(access, &input.conditions));
                if !access.alias.eq_ignore_ascii_case(&access.table.name) {
                    text += &format!(" (as {})", access.alias);
                }
                if let Some(via) = &access.via {
                    text += &self.way(access, via, &mut conditions);
                    condition_phrase = "a residual condition";
                } else if access.index_value.is_some() {
                    let index = &access.table.primary_index;
                    let is_index = |id: &ColumnId| {
                        access.columns.iter().any(|(own, at)| own == id && index.columns.contains(at))
                    };
                    let fixes_index =
                        |c: &mut Expr| crate::walk::equality(c).is_some() && c.columns().iter().all(is_index);
                    let value = self.sql(&conditions.extract_if(.., fixes_index).collect::<Vec<_>>());
                    let unique = if index.unique { "unique " } else { "" };
                    let amp = if index.is_amp_only { "AMP " } else { "" };
                    text += &format!(" by way of the {unique}primary {amp}index \"{value}\"");
                    condition_phrase = "a residual condition";
                } else {
                    text += &format!(" by way of {scan}");
                }
                if conditions.is_empty() {
                    text += " with no residual conditions";
                }
            }
        }
        if !conditions.is_empty() {
            text += &format!(" with {condition_phrase} of {}", self.conditions(&conditions));
        }
        for filter in input.key_filters.iter().filter(|filter| filter.rows_max.is_none()) {
            text += &format!(
                ", filtering {} by the keys of Spool {}",
                self.name(filter.column),
                filter.spool.0 + 1
            );
            if matches!(&input.relation, Relation::Table(it) if !it.levels.is_empty() && it.is_banded_by(filter.column))
            {
                text += " (enhanced by dynamic partition elimination)";
            }
        }
        text
    }

    fn last_use(&self, spool: SpoolId) -> &'static str {
        if self.last_uses[spool.0] == self.at { " (Last Use)" } else { "" }
    }

    fn join_kind(join: &Join) -> (&'static str, &'static str) {
        match join.kind {
            JoinKind::Inner => ("", "a"),
            JoinKind::Left | JoinKind::Single => ("left outer ", "a"),
            JoinKind::Full => ("full outer ", "a"),
            JoinKind::Semi => ("", "an inclusion"),
            JoinKind::Anti => ("", "an exclusion"),
            JoinKind::Mark { .. } => ("", "a marking inclusion"),
        }
    }

    fn join_method(&self, join: &Join) -> &'static str {
        match join.method {
            _ if join.keys.is_empty() => "product",
            _ if self.is_nested(join) => "nested",
            JoinMethod::Merge => "merge",
            _ if self.is_duplicated(&join.right.relation) => "dynamic hash",
            _ => "hash",
        }
    }

    fn join(&self, left: &str, join: &Join) -> String {
        let ((outer, form), method) = (Self::join_kind(join), self.join_method(join));
        let single =
            if join.kind == JoinKind::Single { " A second match for a row is an error." } else { "" };
        if join.row_id().is_some() {
            return self.row_id_join(join, outer, form) + single;
        }
        let keys = join.keys.iter().filter(|_| !join.null_aware);
        let keys = keys.map(|key| self.program.columns.equality(key.left, key.right, key.nulls_equal));
        let all: Vec<Expr> = keys.chain(join.residual.iter().chain(join.kind.test()).cloned()).collect();
        let condition = if all.is_empty() { "(\"(1=1)\")".into() } else { self.conditions(&all) };
        format!(
            "We read {}. {left} and {} are {outer}joined using {form} {method} join, with a join condition of {condition}.{single}",
            self.input(&join.right, join.method == JoinMethod::Merge && !join.keys.is_empty()),
            self.relation(&join.right.relation),
        )
    }

    fn is_duplicated(&self, relation: &Relation) -> bool {
        matches!(relation, Relation::Spool(spool) if self.program.steps[spool.0].placement == Placement::Duplicated)
    }

    fn aggregation(&self, aggregation: &Aggregation) -> String {
        let grouping = match &aggregation.keys[..] {
            [] => String::new(),
            keys => format!(", grouping by ({})", self.names(keys)),
        };
        let outcome = match aggregation.phase {
            Phase::Partial => "Subtotals are computed where the rows are",
            Phase::Local => "Aggregate Intermediate Results are computed locally",
            Phase::Global => "Aggregate Intermediate Results are computed globally",
        };
        format!("{outcome}{grouping}.")
    }

    fn top(&self, Top { order, limit, phase }: &Top) -> String {
        let who = if *phase == Phase::Partial { "Where the rows are, we keep" } else { "We keep" };
        let order = if order.is_empty() { String::new() } else { format!(" by ({})", self.order(order)) };
        format!("{who} at most the {}{order}.", Self::limit(limit))
    }

    fn limit(limit: &Limit) -> String {
        let ties = if limit.with_ties { " with ties" } else { "" };
        match limit.size {
            LimitSize::Rows(count) => format!("TOP {}{ties}", rows(count)),
            LimitSize::Percent(percent) => format!("TOP {percent} percent of the rows{ties}"),
        }
    }

    fn destination(&self, step: &Step) -> String {
        let (spool, placement) = (self.at + 1, self.placement(step));
        let Placement::Hashed { key, split: Some(split), .. } = &step.placement else {
            return format!("goes into Spool {spool} {placement}");
        };
        let key = Vec::from_iter(key.iter().map(|&id| self.name(id)));
        let parts = match placement.split_once("which is ").filter(|_| split::has_parts(split)) {
            Some((_, rest)) => split::parts(split, spool, &key, rest),
            None => format!("goes into Spool {spool} {placement}"),
        };
        parts + &split::exceptions(split, &key)
    }

    fn placement(&self, step: &Step) -> String {
        let spool = self.at + 1;
        let locally = if step.single_amp {
            "(one_amp), which is built locally on that AMP."
        } else {
            "(all_amps), which is built locally on the AMPs."
        };
        match &step.placement {
            Placement::Local | Placement::Loose | Placement::Round { .. } => locally.into(),
            Placement::Duplicated => "(all_amps), which is duplicated on all AMPs.".into(),
            Placement::Hashed { key, .. } if key.is_empty() => {
                "(one_amp), which is gathered on a single AMP.".into()
            }
            Placement::Hashed { key, sorted, in_place, .. } => {
                let moved = format!(
                    "(all_amps), which is redistributed by the hash code of ({}) to all AMPs.",
                    self.names(key)
                );
                let sort = if *sorted {
                    format!(" Then we do a SORT to order Spool {spool} by row hash.")
                } else {
                    String::new()
                };
                format!("{}{sort}", if *in_place { locally } else { &moved })
            }
            Placement::Answer { order, limit } => {
                let mut text = locally.to_owned();
                if !order.is_empty() {
                    let merge = if step.single_amp { "" } else { " on each AMP, and MERGE the sorted rows" };
                    text += &format!(
                        " Then we do a SORT to order Spool {spool} by ({}){merge}.",
                        self.order(order)
                    );
                }
                text + &limit
                    .as_ref()
                    .map_or(String::new(), |limit| format!(" We return the {}.", Self::limit(limit)))
            }
        }
    }

    fn order(&self, order: &[SortKey]) -> String {
        list(
            order
                .iter()
                .map(|key| format!("{}{}", self.name(key.column), if key.descending { " DESC" } else { "" })),
        )
    }

    fn name(&self, id: ColumnId) -> &str {
        self.program.columns.name(id)
    }

    fn names(&self, ids: &[ColumnId]) -> String {
        list(ids.iter().map(|&id| self.name(id)))
    }

    fn sql(&self, conditions: &[Expr]) -> String {
        let mut text = Expr::and(conditions.to_vec()).display(&|id| self.name(id).to_owned()).to_string();
        if let Some((cut, _)) = text.char_indices().nth(CONDITION_CHARS_MAX) {
            text.replace_range(cut.., " ...");
        }
        text
    }

    fn conditions(&self, conditions: &[Expr]) -> String {
        format!("(\"{}\")", self.sql(conditions))
    }
}
