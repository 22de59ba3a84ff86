//! The words with a meaning of their own.
//!
//! Invariant: no word that can continue a statement is taken for an alias that lacks AS. Far fewer
//! words are reserved than in Teradata, so a loaded file may have a column named `year` or `title`.

use crate::lexer::{Kind, Token};

/// Whether the word is a name only in quotes.
pub fn is_reserved(token: Token) -> bool {
    token.is_any(
        "ALL AND ANY AS BETWEEN BY CASE CASESPECIFIC CROSS DEFAULT DISTINCT ELSE EXCEPT EXISTS FALSE FROM \
         FULL GROUP HAVING IN INNER INTERSECT INTO IS JOIN LEFT LIKE NOT NULL ON OR ORDER OUTER QUALIFY \
         RIGHT SEL SELECT SOME THEN TRUE UNION VALUES WHEN WHERE WITH",
    )
}

/// Whether the token is an alias even with no AS before it.
pub fn is_bare_alias(token: Token) -> bool {
    token.kind == Kind::QuotedName
        || token.kind == Kind::Word && !is_reserved(token) && !token.is_any(CONTINUATIONS)
}

/// Names that can also follow a select item or a table as the start of something else.
const CONTINUATIONS: &str = "ASC COLLATE DESC DO END ESCAPE EXPAND FETCH FOR ISNULL LIMIT LOGGING MINUS NATURAL \
    NOTNULL OFFSET OVER OVERLAPS PIVOT RESET ROWS SAMPLE SET UNPIVOT USING";

/// The feature that this token starts, if it is one that rowhash does not run.
pub fn unsupported(token: Token) -> Option<&'static str> {
    const FEATURES: &[(&str, &str)] = &[
        ("?", "a parameter in this place"),
        ("COLLATE", "COLLATE"),
        ("DEFAULT", "DEFAULT in this place"),
        ("EXPAND", "EXPAND ON"),
        ("INTO", "SELECT INTO outside a procedure"),
        ("PIVOT", "PIVOT"),
        ("RETURNING", "RETURNING"),
        ("UNPIVOT", "UNPIVOT"),
    ];
    FEATURES.iter().find(|(word, _)| token.is(word)).map(|&(_, feature)| feature)
}

/// What to write in place of another dialect's spelling.
pub fn advice(token: Token) -> Option<&'static str> {
    const ADVICE: &[(&str, &str)] = &[
        ("%", "The remainder is a MOD b."),
        ("^", "A power is a ** b."),
        ("`", "Quote a name with double quotes."),
        ("[", "Quote a name with double quotes."),
        ("ILIKE", "LIKE ignores case unless one side is CASESPECIFIC."),
    ];
    ADVICE.iter().find(|(word, _)| token.is(word)).map(|&(_, advice)| advice)
}
