//! What BTEQ says when a statement has succeeded. Scripts search their logs for these words.

use rowhash::Activity;
use rowhash_sql::Lexer;

/// A statement's first words, in upper case, without those that only qualify what it makes.
pub fn opening(statement: &str) -> [String; 2] {
    let qualifiers = "SET MULTISET VOLATILE GLOBAL TEMPORARY RECURSIVE UNIQUE OR REPLACE";
    let mut words = Lexer::new(statement);
    let first = words.next();
    [first, words.find(|word| !word.is_any(qualifiers))]
        .map(|it| it.map_or(String::new(), |it| it.text.to_uppercase()))
}

pub fn counted(count: u64, noun: &str) -> String {
    match count {
        0 => format!("No {noun}s"),
        1 => format!("One {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

pub fn found(verb: &str, rows: u64, columns: usize) -> String {
    match (verb, rows) {
        ("EXPLAIN" | "HELP", _) => format!("Help information returned. {}.", counted(rows, "row")),
        ("SHOW", _) => "Text of DDL statement returned.".into(),
        (_, 0) => "Query completed. No rows found.".into(),
        _ => format!(
            "Query completed. {} found. {} returned.",
            counted(rows, "row"),
            counted(columns as u64, "column")
        ),
    }
}

pub fn done(activity: Activity, [verb, noun]: &[String; 2]) -> String {
    let rows = counted(activity.rows(), "row");
    let object = match &**verb {
        "CV" => "View".into(),
        "CM" => "Macro".into(),
        _ if matches!(&**noun, "JOIN" | "HASH") => "Index".into(),
        _ => noun.chars().take(1).chain(noun.to_lowercase().chars().skip(1)).collect::<String>(),
    };
    match (activity, &**verb) {
        (Activity::Inserted(_), _) => format!("Insert completed. {rows} added."),
        (Activity::Updated(_), _) => format!("Update completed. {rows} changed."),
        (Activity::Deleted(_), _) => format!("Delete completed. {rows} removed."),
        (Activity::Merged { inserted, updated, deleted }, _) => {
            let [inserted, updated, deleted] =
                [inserted, updated, deleted].map(|it| counted(it, "row").to_lowercase());
            format!(
                "Merge completed. {rows} affected.\n     {inserted} inserted, {updated} updated, {deleted} deleted."
            )
        }
        (Activity::Begun, _) => "Begin transaction accepted.".into(),
        (Activity::Ended | Activity::Committed, _) => "End transaction accepted.".into(),
        (_, "CALL") => "Procedure has been executed.".into(),
        (_, "CT") => "Table has been created.".into(),
        (_, "CREATE" | "CV" | "CM") => format!("{object} has been created."),
        (_, "REPLACE") => format!("{object} has been replaced."),
        (_, "ALTER" | "MODIFY") => format!("{object} has been modified."),
        (_, "RENAME") => format!("{object} has been renamed."),
        (_, "DROP") if !noun.starts_with("STAT") => format!("{object} has been dropped."),
        (_, "DATABASE") => "New default database accepted.".into(),
        (_, "GRANT") => "Grant accepted.".into(),
        (_, "REVOKE") => "Revoke accepted.".into(),
        (_, "COMMENT") => "Comment has been set.".into(),
        (_, "SET") => format!("Set {noun} accepted."),
        _ => "Request completed.".into(),
    }
}
