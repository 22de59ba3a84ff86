//! Between the syntax of Perl that Teradata uses and those of the matchers.

use fancy_regex::{Assertion, Expr};

/// Escapes what is plain text in Perl's syntax and an operator in the matcher's.
pub fn respelled(written: &str) -> String {
    let (mut pattern, mut characters) = (String::new(), written.chars());
    // Where the members of the open class begin.
    let mut class: Option<usize> = None;
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match (character, class) {
            ('\\', _) => match characters.next() {
                Some(plain @ ('<' | '>')) => pattern.push(plain),
                Some('Q') => {
                    let (quoted, after) = rest[1..].split_once(r"\E").unwrap_or((&rest[1..], ""));
                    pattern += &fancy_regex::escape(quoted);
                    characters = after.chars();
                }
                escaped => pattern.extend(['\\'].into_iter().chain(escaped)),
            },
            ('[', None) => {
                pattern.push('[');
                pattern.extend(rest.starts_with('^').then(|| characters.next()).flatten());
                class = Some(pattern.len());
            }
            ('[', Some(_)) if let Some(end) = named_class_length(rest) => {
                pattern.extend(["[", &rest[..end]]);
                characters = rest[end..].chars();
            }
            (']', Some(start)) if start < pattern.len() => {
                pattern.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => pattern.extend(['\\', character]),
            ('-', Some(_)) if pattern.ends_with('-') && !pattern.ends_with(r"\-") => pattern.push_str(r"\-"),
            _ => pattern.push(character),
        }
    }
    pattern
}

/// The length of `:alpha:]` or the like, if `rest` starts with one.
fn named_class_length(rest: &str) -> Option<usize> {
    let after = rest.strip_prefix(':')?.trim_start_matches(|c: char| c.is_ascii_lowercase() || c == '^');
    Some(rest.len() - after.strip_prefix(":]")?.len())
}

/// A valid pattern in the syntax of `regex_automata`, unless it has something that only backtracking can match.
pub fn regular(pattern: &str) -> Option<String> {
    use Assertion::{EndLine, EndText, NotWordBoundary, StartLine, StartText, WordBoundary};
    let is_regular = |part: &Expr| match part {
        Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => true,
        Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) => true,
        // These would be written as no pattern, or lose their groups.
        Expr::Repeat { child, hi, .. } => *hi > 0 && **child != Expr::Empty,
        Expr::Assertion(it) => {
            matches!(
                it,
                StartText | EndText | StartLine { .. } | EndLine { .. } | WordBoundary | NotWordBoundary
            )
        }
        _ => false,
    };
    let (tree, mut written) = (Expr::parse_tree(pattern).ok()?.expr, String::new());
    (!tree.has_descendant_or_self(|part| !is_regular(part))).then(|| {
        tree.to_str(&mut written, 0);
        written
    })
}
