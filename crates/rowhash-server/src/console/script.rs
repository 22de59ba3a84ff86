//! Runs what the editor sends: each statement as a request of its own, up to the first that fails.
//!
//! Invariant: an answer holds at most [`ANSWER_BYTES_MAX`] of values and plans, and says what it leaves out.

use std::time::Instant;

use axum::Json;
use rowhash_core::interrupt::Cause;
use rowhash_core::{Code, DataType, Error, Result, Vector};
use rowhash_engine::{Activity, Cursor, Reply, Session};
use rowhash_sql::{Lexer, ScriptStatement, split};
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Answer, Call, cancellable, described};

const STATEMENTS_MAX: usize = 1_000;
const ROWS_MAX: usize = 10_000;
const ANSWER_BYTES_MAX: usize = 8 << 20;
/// Rows that are not shown are still read up to here, for their count and for the plan's measurements.
const COUNTED_ROWS_MAX: usize = 1_000_000;
/// What a value costs besides its text.
const VALUE_BYTES: usize = 8;
const EXPLAIN: &str = "EXPLAIN ";

#[derive(Deserialize)]
pub struct Script {
    sql: String,
    /// Only plans the statements.
    #[serde(default)]
    explain: bool,
    /// Of each result.
    rows: Option<usize>,
}

pub async fn run(Call { seat, input, .. }: Call<Script>) -> Answer {
    let mut session = seat.take_session()?;
    let interrupt = seat.interrupt.clone();
    let work = move || {
        let outcome = input.run(&mut session);
        seat.follow(&session);
        drop(session);
        outcome.map(
            |(results, error)| json!({ "results": results, "error": error, "session": seat.described() }),
        )
    };
    Ok(Json(cancellable(interrupt, work).await?))
}

pub async fn stop(call: Call) -> Answer {
    call.seat.interrupt.raise(Cause::Cancelled);
    Ok(Json(json!({})))
}

impl Script {
    /// The results, and the error that ended it.
    fn run(&self, session: &mut Session) -> Result<(Vec<Value>, Option<Value>)> {
        let (statements, rows_max) = (split(&self.sql).statements, self.rows.unwrap_or(1_000));
        if statements.len() > STATEMENTS_MAX || rows_max > ROWS_MAX {
            let message =
                format!("the console takes at most {STATEMENTS_MAX} statements, and shows {ROWS_MAX} rows");
            return Err(Error::new(Code::Limit, message).hint("Use the rowhash command for more."));
        }
        let (mut results, mut room) = (Vec::new(), Room { rows_max, bytes: ANSWER_BYTES_MAX });
        for statement in statements {
            let is_wrapped = self.explain && !Lexer::new(statement.text).token().is("EXPLAIN");
            let prefix = if is_wrapped { EXPLAIN } else { "" };
            match room.request(session, &format!("{prefix}{}", statement.text)) {
                Ok(more) => results.extend(more.into_iter().map(|mut result| {
                    result["line"] = statement.line.into();
                    result
                })),
                Err(error) => return Ok((results, Some(described(&self.placed(error, &statement, prefix))))),
            }
        }
        Ok((results, None))
    }

    /// Gives an error its place in the whole script, which is its statement's if it has none.
    fn placed(&self, mut error: Error, statement: &ScriptStatement, prefix: &str) -> Error {
        let before = &self.sql[..statement.text.as_ptr().addr() - self.sql.as_ptr().addr()];
        let indent = before.rsplit('\n').next().unwrap_or_default().chars().count() as u32;
        let (line, column) = match error.take_position().unwrap_or((1, 1)) {
            (1, column) => (1, indent + column.saturating_sub(prefix.len() as u32).max(1)),
            later => later,
        };
        error.at(statement.line as u32 + line - 1, column)
    }
}

/// What an answer can still take.
struct Room {
    rows_max: usize,
    bytes: usize,
}

impl Room {
    fn take(&mut self, bytes: usize) -> bool {
        self.bytes.checked_sub(bytes).map(|left| self.bytes = left).is_some()
    }

    fn request(&mut self, session: &mut Session, text: &str) -> Result<Vec<Value>> {
        session.take_outline();
        let (start, replies) = (Instant::now(), session.start_text(text)?);
        let (commands, mut results) = (session.commands().to_vec(), Vec::new());
        // A macro or a procedure can give any number of replies.
        for (at, reply) in replies.into_iter().enumerate().take(STATEMENTS_MAX) {
            let mut result = match reply {
                Reply::Rows(cursor) => self.rows(session, cursor)?,
                Reply::Done(activity) => done(activity),
            };
            result["command"] = json!(commands.get(at));
            results.push(result);
        }
        session.finish()?;
        let plan = session.take_outline().filter(|_| results.len() == 1).map(|outline| json!(outline));
        if let Some(last) = results.last_mut() {
            last["seconds"] = start.elapsed().as_secs_f64().into();
            last["plan"] = json!(plan.filter(|plan| self.take(plan.to_string().len())));
        }
        Ok(results)
    }

    fn rows(&mut self, session: &mut Session, mut cursor: Cursor) -> Result<Value> {
        let (columns, mut rows, mut count) = (cursor.columns.clone(), Vec::new(), 0);
        let mut is_full = !self.take(columns.iter().map(|(title, _)| title.len() + 8 * VALUE_BYTES).sum());
        let titles = columns.iter().filter(|_| !is_full).map(|(title, data_type)| {
            json!({ "name": title, "type": data_type.to_string(), "numeric": data_type.is_numeric() })
        });
        let titles = Vec::from_iter(titles);
        let is_counted = loop {
            let Some(chunk) = session.fetch(&mut cursor)? else { break true };
            if count >= COUNTED_ROWS_MAX {
                break false;
            }
            count += chunk[0].len();
            for row in 0..chunk[0].len().min(self.rows_max - rows.len()) {
                let value = |(vector, (_, data_type)): (&Vector, &(String, DataType))| {
                    let text = shown(vector, row, *data_type);
                    self.take(VALUE_BYTES + text.as_ref().map_or(0, String::len)).then_some(text)
                };
                let values =
                    (!is_full).then(|| chunk.iter().zip(&*columns).map(value).collect::<Option<Vec<_>>>());
                is_full = values.flatten().map(|values| rows.push(values)).is_none();
            }
        };
        session.close(cursor);
        Ok(json!({ "columns": titles, "rows": rows, "count": count, "counted": is_counted, "full": is_full }))
    }
}

fn done(activity: Activity) -> Value {
    match activity {
        Activity::Inserted(loaded) => json!({ "changed": loaded.rows, "duplicates": loaded.duplicates }),
        Activity::Updated(_) | Activity::Deleted(_) | Activity::Merged { .. } => {
            json!({ "changed": activity.rows() })
        }
        _ => json!({}),
    }
}

/// As the shell prints it. Numbers too go as text, since a page would round them.
pub fn shown(vector: &Vector, row: usize, data_type: DataType) -> Option<String> {
    (!vector.is_null(row)).then(|| vector.value(row).display(data_type).to_string())
}
