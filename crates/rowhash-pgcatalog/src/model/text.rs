//! Finds things in the SQL that the catalog keeps as it was written.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rowhash_core::object::ViewDef;

/// As far as they can be read. Each prints as it was written.
fn tokens(sql: &str) -> impl Iterator<Item = Token> {
    let mut tokens = Vec::new();
    let _ = Tokenizer::new(&GenericDialect, sql)
        .with_unescape(false)
        .tokenize_with_location_into_buf(&mut tokens);
    tokens.into_iter().map(|it| it.token)
}

pub fn words_of(sql: &str) -> Vec<String> {
    let word =
        |token| if let Token::Word(word) = token { Some(word.value.replace("\"\"", "\"")) } else { None };
    tokens(sql).filter_map(word).collect()
}

/// What follows AS in its definition.
pub fn query_of(view: &ViewDef) -> String {
    let mut head = tokens(&view.text);
    let mut length = 0;
    let is_found = head.any(|token| {
        length += token.to_string().len();
        matches!(token, Token::Word(word) if word.keyword == Keyword::AS)
    });
    let query = view.text.get(length..).filter(|_| is_found).unwrap_or(&view.text);
    format!(" {};", query.trim().trim_end_matches(';'))
}
