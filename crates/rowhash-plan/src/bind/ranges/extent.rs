//! The ranges of a RANGE_N over numbers, dates or times: taking them apart, and writing them as SQL again.

use rowhash_core::{DataType, Value};
use rowhash_expr::partition::{Leftovers, MICROSECONDS_PER_DAY, Numbering, Step};
use rowhash_sql::Lexer;

use crate::bands::Set;

/// The most that an interval's first field holds.
const INTERVAL_MAX: i128 = 9999;

/// Consecutive partitions of one step. A bound of `None` is `*`.
#[derive(Clone, Copy)]
pub struct Extent {
    pub low: Option<i128>,
    pub high: Option<i128>,
    step: Step,
    /// The numbers of its first and last partitions.
    pub first: i128,
    pub last: i128,
}

impl Extent {
    pub fn all_of(numbering: &Numbering) -> Vec<Self> {
        let held =
            |bound: &Option<Value>| if let Some(Value::Exact(held)) = bound { Some(*held) } else { None };
        let each = numbering.spans.iter().enumerate().map(|(at, span)| {
            let next = numbering.spans.get(at + 1);
            Self {
                low: held(&span.low),
                high: held(&span.high).or_else(|| Some(held(&next?.low)? - 1)),
                step: span.step,
                first: span.before + 1,
                last: next.map_or(numbering.count.into(), |next| next.before),
            }
        });
        each.collect()
    }

    pub fn values(&self) -> (i128, i128) {
        (self.low.unwrap_or(i128::MIN), self.high.unwrap_or(i128::MAX))
    }

    /// Those of its partitions that are among `numbers`.
    pub fn among(self, numbers: &Set) -> impl Iterator<Item = Self> {
        let start = move |number: i128| self.low.map(|low| self.step.after(low, number - self.first));
        numbers.within(self.first, self.last).map(move |(first, last)| {
            let high = if last == self.last { self.high } else { start(last + 1).map(|next| next - 1) };
            Self { low: start(first), high, first, last, ..self }
        })
    }

    /// The numbers of its partitions that have any of these values.
    pub fn numbers_of(&self, (low, high): (i128, i128)) -> Option<(i128, i128)> {
        let (least, greatest) = self.values();
        let number = |value: i128| self.first + self.step.between(least, value.clamp(least, greatest));
        (low <= greatest && least <= high).then(|| (number(low), number(high)))
    }

    /// Whether `next` goes on where it ends, in the same steps. Values lie `unit` apart.
    fn leads_to(&self, next: &Self, unit: i128) -> bool {
        let (Some(low), Some(high), Some(start)) = (self.low, self.high, next.low) else { return false };
        let steps = |value| self.step.between(low, value);
        self.step == next.step
            && (1..=unit).contains(&(start - high))
            && steps(start) > steps(start - 1)
            && steps(start - 1) == steps(high)
    }
}

/// How far apart the values of a type lie.
pub fn unit(data_type: DataType) -> i128 {
    if let DataType::Timestamp { precision, .. } = data_type {
        10_i128.pow(6 - u32::from(precision))
    } else {
        1
    }
}

/// `old`, which is a RANGE_N of `data_type`, with other ranges. They ascend.
pub fn sql(old: &str, data_type: DataType, extents: &[Extent], leftovers: Leftovers) -> String {
    let mut joined = extents.to_vec();
    joined.dedup_by(|next, kept| {
        let goes_on = kept.leads_to(next, unit(data_type));
        kept.high = if goes_on { next.high } else { kept.high };
        goes_on
    });
    let bound = |held: Option<i128>| {
        let shown = match data_type {
            DataType::Timestamp { .. } => {
                let precision = if held.is_some_and(|held| held % 1_000_000 == 0) { 0 } else { 6 };
                DataType::Timestamp { precision, zoned: false }
            }
            other => other,
        };
        held.map_or("*".into(), |held| Value::Exact(held).literal(shown))
    };
    let each =
        |it: &Extent| format!("{} AND {}{}", bound(it.low), bound(it.high), each_sql(it.step, data_type));
    let rest = match leftovers {
        [None, None] => "",
        [Some(_), None] => ", NO RANGE",
        [None, Some(_)] => ", UNKNOWN",
        [unmatched, unknown] if unmatched == unknown => ", NO RANGE OR UNKNOWN",
        _ => ", NO RANGE, UNKNOWN",
    };
    format!("RANGE_N({} BETWEEN {}{rest})", operand(old), Vec::from_iter(joined.iter().map(each)).join(", "))
}

/// The text between RANGE_N's parenthesis and its own BETWEEN.
fn operand(sql: &str) -> &str {
    let mut tokens = Lexer::new(sql).skip_while(|token| !token.is("RANGE_N")).skip(1);
    let (start, mut depth) = (tokens.next().map_or(0, |opening| opening.end()), 0);
    let between = tokens.find(|token| {
        depth += i32::from(token.is("(") || token.is("CASE")) - i32::from(token.is(")") || token.is("END"));
        depth == 0 && token.is("BETWEEN")
    });
    sql[start..between.map_or(sql.len(), |token| token.offset)].trim()
}

fn each_sql(step: Step, data_type: DataType) -> String {
    const SECOND: i128 = 1_000_000;
    let (count, unit) = match step {
        Step::None => return String::new(),
        Step::Held(size) if data_type.is_integer() => return format!(" EACH {size}"),
        Step::Months { count, .. } if count % 12 == 0 => ((count / 12).to_string(), "YEAR"),
        Step::Months { count, .. } if count <= INTERVAL_MAX => (count.to_string(), "MONTH"),
        Step::Months { count, .. } => (format!("{}-{}", count / 12, count % 12), "YEAR TO MONTH"),
        Step::Held(days) if data_type == DataType::Date => (days.to_string(), "DAY"),
        Step::Held(size) => {
            let units = [
                (MICROSECONDS_PER_DAY, "DAY"),
                (3600 * SECOND, "HOUR"),
                (60 * SECOND, "MINUTE"),
                (SECOND, "SECOND"),
            ];
            match units.into_iter().find(|(length, _)| size % length == 0 && size / length <= INTERVAL_MAX) {
                Some((length, unit)) => ((size / length).to_string(), unit),
                None => {
                    let [days, hours, minutes, seconds] = units.map(|(length, _)| size / length);
                    let clock = format!(
                        "{:02}:{:02}:{:02}.{:06}",
                        hours % 24,
                        minutes % 60,
                        seconds % 60,
                        size % SECOND
                    );
                    (format!("{days} {clock}"), "DAY TO SECOND")
                }
            }
        }
    };
    format!(" EACH INTERVAL '{count}' {unit}")
}
