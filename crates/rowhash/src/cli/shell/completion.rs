//! What Tab offers at one place in a statement, which need not parse yet.
//!
//! Invariant: whatever it puts in is one token, and has no control character.

use rowhash_core::object::same;
use rowhash_sql::{Lexer, Token, TokenKind, parse_expression};

use super::Requests;
use super::names::{Names, quote};
use crate::cli::output::visible;

const KEYWORDS: &str = "ABORT ACCESS ADD ALL ALTER ANALYZE AND ANY AS ASC BACKUP BEGIN BETWEEN BT BY CALL CASE \
    CASESPECIFIC CAST CHECK CLOSE COLLECT COLUMN COMMENT COMMIT CONSTRAINT CONTINUE CREATE CROSS CUBE CURRENT_DATE \
    CURRENT_TIMESTAMP CURSOR DATABASE DECLARE DEFAULT DEL DELETE DESC DISTINCT DO DROP ELSE ELSEIF END ET EXCEPT EXEC \
    EXECUTE EXISTS EXIT EXPLAIN FALLBACK FETCH FOR FOREIGN FORMAT FROM FULL GLOBAL GRANT GROUP HANDLER HAVING HELP IF \
    IN INDEX INNER INOUT INS INSERT INTERSECT INTO IS ITERATE JOIN KEY LEAVE LEFT LIKE LOCKING LOOP MACRO MATCHED \
    MERGE MINUS MODIFY MULTISET NO NOT NULL ON OPEN OR ORDER OUT OUTER OVER PARTITION PRESERVE PRIMARY PROCEDURE \
    QUALIFY RECURSIVE REFERENCES RENAME REPEAT REPLACE RESTORE REVOKE RIGHT ROLE ROLLBACK ROLLUP ROWS SAMPLE SEL \
    SELECT SESSION SET SHOW SIGNAL STATISTICS TABLE TEMPORARY THEN TO TOP TRANSACTION UNION UNIQUE UNTIL UPD UPDATE \
    USER USING VALUES VIEW VOLATILE WHEN WHERE WHILE WITH";
/// Types and functions, which are offered as keywords are.
const OTHER_WORDS: &str = "ADD_MONTHS AVG BIGINT BYTEINT CHAR COALESCE COUNT DATE DECIMAL DENSE_RANK EXTRACT FLOAT \
    HASHAMP HASHBUCKET HASHROW INTEGER INTERVAL LOWER MAX MIN NULLIF NUMBER RANK ROW_NUMBER SMALLINT SUBSTRING SUM \
    TIME TIMESTAMP TRIM UPPER VARCHAR";
/// After each of these words comes an object of one of these kinds.
const ANNOUNCERS: [(&str, &str); 4] = [
    ("DEL DELETE FROM INS INSERT INTO JOIN LOCKING REFERENCES TABLE UPD UPDATE USING", "TOVIN"),
    ("VIEW", "V"),
    ("EXEC EXECUTE MACRO", "M"),
    ("CALL PROCEDURE", "P"),
];
const CLAUSES: &str = "BY FROM HAVING ON QUALIFY SEL SELECT SET WHERE";
/// Abbreviations would keep a prefix from completing to the whole word.
const UNOFFERED: [&str; 4] = ["DEL", "INS", "SEL", "UPD"];

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

fn is_name(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Word | TokenKind::QuotedName)
}

/// Where the word that ends at `at` starts, and what it could become.
pub fn complete(
    entry: &str,
    at: usize,
    names: &mut Names,
    session: &mut dyn Requests,
) -> (usize, Vec<String>) {
    let mut before = Vec::from_iter(Lexer::new(&entry[..at]));
    let is_begun = |last: &mut Token| {
        last.end() == at && (last.kind == TokenKind::Word || last.kind == TokenKind::Unclosed)
    };
    let (start, typed) = before.pop_if(is_begun).map_or((at, ""), |word| (word.offset, word.text));
    let line = entry[..at].rsplit('\n').next().unwrap_or("");
    if line.trim().is_empty() {
        return (at, vec!["  ".into()]);
    }
    let gap = &entry[before.last().map_or(0, Token::end)..start];
    if typed.starts_with(['\'', '/'])
        || typed.is_empty() && gap.rsplit('\n').next().is_some_and(|it| it.contains("--"))
    {
        return (at, Vec::new());
    }
    before.drain(..before.iter().rposition(|token| token.is(";")).map_or(0, |last| last + 1));
    let after = Lexer::new(&entry[at..]).take_while(|token| !token.is(";"));
    let statement = Vec::from_iter(before.iter().copied().chain(after));
    let (found, takes_keywords) = match before.is_empty() {
        true => (Vec::new(), true),
        false => names_after(&before, &statement, names, session),
    };

    let prefix = typed.trim_start_matches('"').to_lowercase();
    let fits = |word: &str| word.to_lowercase().starts_with(&prefix) && visible(word) == word;
    let spelled = |name: &String| {
        let is_word = Lexer::new(name).next().is_some_and(|it| it.kind == TokenKind::Word && it.text == name);
        if is_word && !typed.starts_with('"') && parse_expression(&format!("{name}.x")).is_ok() {
            name.clone()
        } else {
            quote(name)
        }
    };
    let mut offers = Vec::from_iter(found.iter().filter(|name| fits(name)).map(spelled));
    // With nothing typed, the names would be lost among the keywords.
    if takes_keywords && !typed.is_empty() && !typed.starts_with('"') {
        // Where a value must come, a column that fits is meant rather than a keyword.
        let wants_value = |last: &Token| {
            last.is_any(CLAUSES)
                || last.is_any("AND OR")
                || last.kind == TokenKind::Symbol && !last.is(")") && !last.is("*")
        };
        let keywords =
            KEYWORDS.split(' ').filter(|_| offers.is_empty() || !before.last().is_some_and(wants_value));
        let is_lower = typed.chars().any(char::is_lowercase);
        let words = keywords.chain(OTHER_WORDS.split(' ')).filter(|it| fits(it) && !UNOFFERED.contains(it));
        let words =
            Vec::from_iter(words.map(|word| if is_lower { word.to_lowercase() } else { word.into() }));
        offers.extend(words);
    }
    offers.sort_by_key(|offer| offer.to_lowercase());
    offers.dedup_by(|one, other| same(one, other));
    (start, offers)
}

/// The names that can follow `before`, and whether a keyword can.
fn names_after(
    before: &[Token],
    statement: &[Token],
    names: &mut Names,
    session: &mut dyn Requests,
) -> (Vec<String>, bool) {
    names.refresh(session);
    let (qualifier, rest) = match before {
        [rest @ .., name, dot] if dot.is(".") && is_name(name) => (Some(name.unquoted()), rest),
        _ => (None, before),
    };
    let mut last = rest.last();
    if last.is_some_and(|last| last.is(",")) {
        last = rest.iter().rfind(|token| token.is_any(CLAUSES)).filter(|clause| clause.is("FROM"));
    }
    let kinds = last
        .and_then(|last| ANNOUNCERS.iter().find(|(words, _)| last.is_any(words)))
        .map(|&(_, kinds)| kinds);
    let objects = |names: &Names, kinds: &str| {
        let fitting = names.objects(qualifier.as_deref()).filter(|object| kinds.contains(object.kind));
        Vec::from_iter(fitting.map(|object| object.name.clone()))
    };
    if let Some(kinds) = kinds {
        let databases = names.databases.iter().filter(|_| qualifier.is_none()).cloned();
        let takes_keywords =
            qualifier.is_none() && last.is_some_and(|it| it.is_any("DEL DELETE INS INSERT LOCKING UPDATE"));
        return (objects(names, kinds).into_iter().chain(databases).collect(), takes_keywords);
    }
    if last.is_some_and(|last| last.is_any("DATABASE USER")) {
        return (names.databases.clone(), false);
    }
    // Any name in the statement that is a table's, with the name after it as its alias.
    let mut found = Vec::new();
    for (place, table) in statement.iter().enumerate().filter(|(_, token)| is_name(token)) {
        let database =
            place.checked_sub(2).filter(|&it| statement[it + 1].is(".")).map(|it| statement[it].unquoted());
        let alias = statement[place + 1..].iter().find(|token| !token.is("AS"));
        let is_meant =
            |name: &str| [Some(table), alias].into_iter().flatten().any(|it| same(&it.unquoted(), name));
        if qualifier.as_deref().is_none_or(is_meant) {
            found.extend_from_slice(names.columns(database.as_deref(), &table.unquoted(), session));
        }
    }
    if qualifier.is_some() && found.is_empty() {
        found = objects(names, "TOVINMP");
    }
    (found, qualifier.is_none())
}
