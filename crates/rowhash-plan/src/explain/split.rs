//! The words for a spool whose skewed rows are treated apart. As in Teradata, `:*` stands for their values.

use crate::steps::{Fate, Heavy, Split};

/// Whether the spool has parts, which [`parts`] then describes.
pub fn has_parts(split: &Split) -> bool {
    split.heavy.iter().any(|heavy| heavy.has(Fate::Kept) || heavy.has(Fate::Duplicated))
}

/// `rest` says what becomes of the remaining rows.
pub fn parts(split: &Split, spool: usize, key: &[&str], rest: &str) -> String {
    let columns = if let [only] = key { only.to_string() } else { format!("({})", key.join(", ")) };
    let kinds = [
        (Fate::Kept, "skewed rows", "built locally on the AMPs"),
        (Fate::Duplicated, "rows matching skewed rows of the skewed relation", "duplicated on all AMPs"),
    ];
    let (mut names, mut conditions, mut places) = ('a'..='c', Vec::new(), String::new());
    let mut next_name = || format!("Spool {spool}{}", names.next().expect("there are at most three parts"));
    for (fate, rows, place) in kinds {
        let values = Vec::from_iter(split.heavy.iter().filter(|heavy| heavy.has(fate)).map(|_| ":*"));
        if !values.is_empty() {
            let (name, values) = (next_name(), values.join(", "));
            conditions.push(format!(
                "{name} (all_amps) with a condition of (\"{columns} IN ({values})\") to qualify {rows}"
            ));
            places += &format!(" {name} is {place}.");
        }
    }
    let (name, conditions) = (next_name(), conditions.join(", "));
    format!(
        "is split into {conditions} and {name} (all_amps) with remaining rows. Together they are Spool {spool}.{places} {name} is {rest}"
    )
}

/// A sentence for each kind of row that goes nowhere.
pub fn exceptions(split: &Split, key: &[&str]) -> String {
    let mut text = String::new();
    if split.heavy.iter().any(|&Heavy { repeats, .. }| repeats == Fate::Dropped) {
        text += " Repeats of skewed values are left out.";
    }
    let strict = Vec::from_iter(split.strict_fields.iter().map(|&at| key[at])).join(" or ");
    match split.nulls {
        _ if strict.is_empty() => text,
        Fate::Dropped => text + &format!(" Rows in which {strict} is NULL are left out."),
        _ => text + &format!(" Rows in which {strict} is NULL stay on their AMPs."),
    }
}
