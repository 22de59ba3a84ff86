//! What the parser promises about any text. The meaning of SQL is tested in the engine's scripts.

use rowhash_core::Code;
use rowhash_sql::ast::{Body, ExprKind, Statement};
use rowhash_sql::{REQUEST_BYTES_MAX, parameter_count, parse, split};

#[test]
fn a_syntax_error_gives_its_line_and_column_in_characters() {
    let error = parse("SELECT 1, -- note\n  'é' /* , */ + FROM t").unwrap_err();
    assert_eq!(error.to_string(), "[Error 3706] line 2, column 17: expected an expression, found FROM");
}

#[test]
fn only_a_semicolon_outside_quotes_and_comments_ends_a_statement() {
    let script = split("-- a;\nSEL ';''' \"x;\" /* ; */ ;;\n\nSEL 2 -- ;\n; /* done */");
    let statements: Vec<_> = script.statements.iter().map(|s| (s.line, s.text)).collect();
    assert_eq!(statements, [(2, "SEL ';''' \"x;\""), (4, "SEL 2")]);
    assert!(!script.unfinished);
    for text in ["SEL 1; SEL 2", "SEL 'a;", "SEL \"a;", "SEL 1; /* ;"] {
        assert!(split(text).unfinished, "{text}");
    }
}

#[test]
fn a_procedure_is_one_statement_and_unfinished_until_its_end() {
    for body in [
        "BEGIN END",
        "INSERT INTO t VALUES (CASE WHEN 1 = 1 THEN 2 END)",
        "l: BEGIN BEGIN TRANSACTION; SET a = t.end; END TRANSACTION; BEGIN REQUEST DEL t; END REQUEST; END l",
        "BEGIN DECLARE EXIT HANDLER FOR NOT FOUND IF a = 1 THEN DEL t; END IF; DEL t; END",
        "BEGIN SET a = SUBSTRING(b FROM CASE a WHEN 1 THEN 2 END FOR 3); CASE a WHEN 1 THEN DEL t; END CASE; END",
        "IF a = 1 THEN DROP TABLE IF EXISTS t; WHILE a < 2 DO BEGIN LOOP DEL t; END LOOP; END; END WHILE; END IF",
        "FOR r AS c CURSOR FOR SEL a FROM t FOR UPDATE DO REPEAT DEL t; UNTIL a = 1 END REPEAT; END FOR",
    ] {
        let procedure = format!("REPLACE PROCEDURE p (INOUT a INTEGER) {body}");
        let script = format!("{procedure}; SEL 1;");
        let texts = Vec::from_iter(split(&script).statements.iter().map(|statement| statement.text));
        assert_eq!(texts, [&procedure, "SEL 1"]);
        assert_eq!(parse(&script).unwrap().len(), 2);
        assert!(procedure.match_indices(';').all(|(at, _)| split(&procedure[..=at]).unfinished), "{body}");
    }
}

#[test]
fn parameters_are_counted_across_the_request() {
    assert_eq!(parameter_count("SEL ?, '?' /* ? */; SEL ?").unwrap(), 2);
    assert_eq!(parameter_count("SEL $3, $1, $3, a$4, \"$5\"").unwrap(), 3);
    for (request, code) in
        [("SEL ?, $1", Code::Syntax), ("SEL $0", Code::Syntax), ("SEL $70000", Code::Limit)]
    {
        assert_eq!(parse(request).unwrap_err().code(), code, "{request}");
    }
}

#[test]
fn a_statement_about_the_system_has_its_tag_and_is_the_whole_of_its_request() {
    for (request, tag) in [
        ("alter system reconfigure", "ALTER SYSTEM"),
        ("; /* grow */ ALTER SYSTEM RECONFIGURE AMPS 8;; -- done", "ALTER SYSTEM"),
        ("ALTER SYSTEM RECONFIGURE WITHOUT NODE 2, '10.0.0.3:5434', NODE 4", "ALTER SYSTEM"),
        ("ALTER SYSTEM RECONFIGURE ABORT", "ALTER SYSTEM"),
        ("BACKUP TO 'a;b'", "BACKUP"),
        ("BACKUP DATABASE TO 'it''s'", "BACKUP"),
        ("RESTORE SYSTEM FROM '/var/copy'", "RESTORE"),
    ] {
        assert_eq!(Vec::from_iter(parse(request).unwrap().iter().map(Statement::command)), [tag]);
        for before in ["BT;", "EXPLAIN", "LOCKING t FOR READ", "USING (a INT)", "CREATE MACRO m AS ("] {
            let request = format!("{before} {}", request.trim_start_matches(';'));
            assert_eq!(parse(&request).unwrap_err().code(), Code::TransactionActive, "{request}");
        }
        assert_eq!(parse(&format!("{request}\n; SEL 1")).unwrap_err().code(), Code::TransactionActive);
    }
    for request in [
        "ALTER SYSTEM",
        "ALTER SYSTEM RECONFIGURE AMPS",
        "ALTER SYSTEM RECONFIGURE AMPS 1.5",
        "ALTER SYSTEM RECONFIGURE AMPS 2 ABORT",
        "ALTER SYSTEM RECONFIGURE WITHOUT NODE",
        "ALTER SYSTEM RECONFIGURE WITHOUT NODE 1,",
        "BACKUP FROM 'a'",
        "RESTORE FROM a",
    ] {
        assert_eq!(parse(request).unwrap_err().code(), Code::Syntax, "{request}");
    }
}

#[test]
fn a_long_chain_of_ors_is_one_node() {
    let statements = parse(&format!("SELECT 1 WHERE x = 0{}", " OR x = 1".repeat(50_000))).unwrap();
    let [Statement::Query(query)] = &statements[..] else { panic!("expected one query") };
    let Body::Select(query) = &query.body else { panic!("expected one SELECT") };
    assert!(matches!(&query.filter.as_ref().unwrap().kind, ExprKind::Or(all) if all.len() == 50_001));
}

#[test]
fn input_past_a_limit_is_refused() {
    let many = |piece: &str| piece.repeat(100_000);
    let chain = " IS NULL".repeat(200);
    for request in [
        format!("SELECT {}", many("(")),
        format!("SELECT {}", many("NOT ")),
        format!("SELECT {}", many("- ")),
        format!("SELECT {}", many("f(")),
        format!("SELECT {}", many("CASE WHEN ")),
        format!("SELECT {}", many("1 IN (SELECT ")),
        format!("SELECT 1{}", many(" + 1")),
        format!("SELECT 1{}", many("::INT")),
        format!("SELECT 1{}", many(" IS NULL")),
        format!("SELECT (1{chain}){chain}"),
        format!("SELECT * FROM {}", many("(")),
        format!("SELECT * FROM t{}", many(", t")),
        format!("SELECT * FROM t{}", many(" JOIN t")),
        many("SELECT * FROM ("),
        many("WITH w AS ("),
        format!("SELECT {}", many("x")),
        " ".repeat(REQUEST_BYTES_MAX + 1),
    ] {
        assert_eq!(parse(&request).unwrap_err().code(), Code::Limit, "{request:.40}");
    }
}

#[test]
fn mangled_statements_never_panic() {
    let statements = [
        "WITH w ( a ) AS ( SEL TOP 1.5 PERCENT t . * FROM dbc . t ) SELECT - 1e+3 :: INT , '0A'XB \"é\" FROM w ;",
        "SELECT CASE x WHEN 1 THEN TRIM ( BOTH 'é' FROM y ) END FROM a LEFT JOIN b ON x NOT LIKE ANY ( 'a' ) ESCAPE '#'",
        "SELECT DATE '2020-01-01' + INTERVAL - '1' DAY ( 3 ) , COUNT ( * ) WHERE ( a , b ) IN ( SEL 1 , 2 ) LIMIT 3",
        "CREATE SET TABLE t , NO FALLBACK , MAP = m ( a DEC ( 5 , 2 ) COMPRESS - 1 , UNIQUE ( a ) ) PRIMARY INDEX ( a )",
        "INSERT INTO t ( a , b ) VALUES ( .5 , 'it''s' ) /* é */ -- end",
        "LOCKING ROW FOR WRITE NOWAIT UPD a FROM t a , u SET b = DEFAULT , c = ? WHERE b = 1 ELSE INS t ( , $2 )",
        "MERGE t USING VALUES ( $1 ) s ( a ) ON a = b WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT ( a )",
        "BT ; ALTER TABLE t ADD c INT DEFAULT - 1 CHECK ( c < 0 ) , DROP a , RENAME b TO d ; DEL t ALL ; ABORT 'no'",
        "CREATE TABLE u ( a NOT NULL ) AS ( SEL 1 ) WITH NO DATA AND STATS ; RENAME TABLE u TO v",
        "CREATE MAP m FROM TD_Map1 SPARSE AMPCOUNT = 2 ; GRANT MAP m , n TO u ; SEL HASHAMP ( 1 MAP = m COLOCATE USING c )",
        "ALTER SYSTEM RECONFIGURE WITHOUT NODE 2 , 'h:1'",
        "BACKUP DATABASE TO 'é' ;",
        "CREATE PROCEDURE p ( OUT a INT ) l : BEGIN DECLARE c CURSOR FOR s ; DECLARE EXIT HANDLER FOR SQLSTATE 'é0001' \
         RESIGNAL ; CASE a WHEN 1 THEN FETCH c INTO : a ; ELSE SEL 1 INTO a ; END CASE ; END l",
    ];
    let words: Vec<_> = statements.iter().flat_map(|statement| statement.split(' ')).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let mut mangled: Vec<_> = statements[random.usize(..statements.len())].split(' ').collect();
        let place = random.usize(..mangled.len());
        mangled.splice(place..place + random.usize(..2), [words[random.usize(..words.len())]]);
        let text: String = mangled.join(" ").chars().filter(|_| random.u8(..100) > 0).collect();
        accepted += usize::from(parse(&text).is_ok());
        assert!(split(&text).statements.iter().all(|statement| !statement.text.is_empty()));
    }
    assert!(accepted > 100, "the mangling is too rough to reach far into the grammar");
}
