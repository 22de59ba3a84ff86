//! Queries on `pg_catalog` and `information_schema`.

use postgres::types::{ToSql, Type};
use postgres::{Client, SimpleQueryMessage};

use crate::support::Served;

const SHOP: [&str; 8] = [
    "CREATE DATABASE Sales AS PERM = 1e8",
    "CREATE TABLE Customers (id INTEGER NOT NULL, name VARCHAR(30) NOT NULL DEFAULT 'x', code CHAR(3) NOT NULL,
        balance DECIMAL(12,0), CONSTRAINT one_code UNIQUE (code), CONSTRAINT solvent CHECK (balance >= 0))
        UNIQUE PRIMARY INDEX (id)",
    "CREATE TABLE ORDERS (n BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5) NOT NULL, line BYTEINT NOT NULL,
        customer INTEGER, placed TIMESTAMP(3), wait INTERVAL DAY TO SECOND(2), PRIMARY KEY (line, n),
        CONSTRAINT buyer FOREIGN KEY (customer) REFERENCES Customers (id)) PRIMARY INDEX (customer)",
    "CREATE VIEW names (who) AS SELECT name AS n FROM Customers",
    "CREATE TABLE Sales.plain (a INTEGER) NO PRIMARY INDEX",
    "COMMENT ON TABLE Customers IS 'people'",
    "COMMENT ON COLUMN Customers.name IS 'in full'",
    "CREATE USER ann AS PERM = 0, PASSWORD = \"a long secret\"",
];
const OWN: &str = "relnamespace = 'dbc'::regnamespace AND relkind IN ('r', 'v')";

fn shop() -> (Served, Client) {
    let served = Served::new();
    let mut client = served.client();
    SHOP.iter().for_each(|statement| client.batch_execute(statement).unwrap());
    (served, client)
}

/// With `|` between values, and `-` for NULL.
#[track_caller]
fn rows(client: &mut Client, query: &str) -> Vec<String> {
    let line = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("-"))).join("|"))
        }
        _ => None,
    };
    client.simple_query(query).unwrap().into_iter().filter_map(line).collect()
}

#[track_caller]
fn assert_fails(client: &mut Client, query: &str, number: u16) {
    let error = client.simple_query(query).err().unwrap_or_else(|| panic!("it ran: {query:.200}"));
    let message = error.as_db_error().unwrap().message();
    assert!(message.starts_with(&format!("[Error {number}]")), "{query:.200}: {message}");
}

#[test]
fn columns_have_their_types_defaults_and_comments() {
    let (_served, mut client) = shop();
    let query = "SELECT attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
            (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),
            col_description(attrelid, attnum)
        FROM pg_attribute WHERE attrelid IN ('customers'::regclass, 'orders'::regclass, 'names'::regclass)";
    let expected = [
        "id|integer|t||-|-",
        "name|character varying(30)|t||'x'|in full",
        "code|character(3)|t||-|-",
        "balance|numeric(12,0)|f||-|-",
        "n|bigint|t|a|-|-",
        "line|smallint|t||-|-",
        "customer|integer|f||-|-",
        "placed|timestamp(3) without time zone|f||-|-",
        "wait|interval day to second(2)|f||-|-",
        "who|character varying(30)|f||-|-",
    ];
    assert_eq!(rows(&mut client, query), expected);
    let query = "SELECT column_name, data_type, character_maximum_length, numeric_precision, is_nullable,
        identity_start FROM information_schema.columns WHERE column_name IN ('n', 'code', 'balance') ORDER BY 1";
    assert_eq!(
        rows(&mut client, query),
        ["balance|numeric|-|12|YES|-", "code|character|3|-|NO|-", "n|bigint|-|64|NO|5"]
    );
    let query = "SELECT pg_get_viewdef('names'), obj_description('customers'::regclass, 'pg_class'),
        seqstart FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence('orders', 'n')::regclass";
    assert_eq!(rows(&mut client, query), [" SELECT name AS n FROM Customers;|people|5"]);
}

#[test]
fn a_unique_primary_index_is_the_primary_key_and_another_is_an_index() {
    let (_served, mut client) = shop();
    let query =
        "SELECT conrelid::regclass, conname, pg_get_constraintdef(oid), conkey FROM pg_constraint ORDER BY 2";
    let expected = [
        "\"Customers\"|Customers_pkey|PRIMARY KEY (id)|{1}",
        "\"ORDERS\"|ORDERS_pkey|PRIMARY KEY (line, n)|{2,1}",
        "\"ORDERS\"|buyer|FOREIGN KEY (customer) REFERENCES \"Customers\"(id)|{3}",
        "\"Customers\"|one_code|UNIQUE (code)|{3}",
        "\"Customers\"|solvent|CHECK (balance >= 0)|{4}",
    ];
    assert_eq!(rows(&mut client, query), expected);
    let query = "SELECT indkey, indkey[0], indisunique, indisprimary FROM pg_index
        WHERE indrelid IN ('orders'::regclass, 'sales.plain'::regclass) ORDER BY 2";
    assert_eq!(rows(&mut client, query), ["2 1|2|t|t", "3|3|f|f"]);
    let query = "SELECT constraint_type, column_name, ordinal_position FROM information_schema.table_constraints t
        JOIN information_schema.key_column_usage USING (constraint_name) WHERE t.table_name = 'orders' ORDER BY 1, 3";
    assert_eq!(rows(&mut client, query), ["FOREIGN KEY|customer|1", "PRIMARY KEY|line|1", "PRIMARY KEY|n|2"]);
}

#[test]
fn names_show_as_declared_and_match_in_any_case() {
    let (_served, mut client) = shop();
    let mut find =
        |test| rows(&mut client, &format!("SELECT relname FROM pg_class WHERE {OWN} AND {test} ORDER BY 1"));
    assert_eq!(find("true"), ["Customers", "ORDERS", "names"]);
    assert_eq!(find("relname ~ '^(orders)$'"), ["ORDERS"]);
    assert_eq!(find("relname LIKE 'cust%'"), ["Customers"]);
    assert_eq!(find("relname <> 'orders'"), ["Customers", "names"]);
    // What is asked for by name comes back in that spelling.
    assert_eq!(find("relname = 'Orders'"), ["Orders"]);
    assert_eq!(find("relname = ANY ('{customers,NAMES}')"), ["customers", "NAMES"]);
    assert_eq!(find("relkind = 'R'"), [""; 0]);
    assert_eq!(find("relnatts = 5"), ["ORDERS"]);
    // It keeps that spelling until the transaction ends.
    let listing = format!("SELECT relname FROM pg_class WHERE {OWN} AND relnatts = 5");
    client.batch_execute("BEGIN; SELECT 1 FROM pg_tables WHERE tablename = 'orders'").unwrap();
    assert_eq!(rows(&mut client, &listing), ["orders"]);
    client.batch_execute("COMMIT").unwrap();
    assert_eq!(rows(&mut client, &listing), ["ORDERS"]);
}

#[test]
fn the_default_database_and_the_volatile_tables_are_the_search_path() {
    let (served, mut client) = shop();
    let query = "SELECT relname, relpersistence, current_schema() FROM pg_class
        WHERE pg_table_is_visible(oid) AND relkind = 'r' AND relname !~ '^pg_' ORDER BY 1";
    client.batch_execute("DATABASE sales").unwrap();
    client.batch_execute("CREATE VOLATILE TABLE scratch (a INTEGER)").unwrap();
    assert_eq!(rows(&mut client, query), ["plain|p|Sales", "scratch|t|Sales"]);
    assert_eq!(
        rows(&mut client, "SELECT to_regclass('orders'), to_regclass('DBC.orders')"),
        ["-|dbc.\"ORDERS\""]
    );
    assert_eq!(rows(&mut served.client(), query), ["Customers|p|dbc", "ORDERS|p|dbc"]);
}

#[test]
fn oids_outlast_changes_and_a_transaction_sees_its_own() {
    let (served, mut client) = shop();
    let before = rows(
        &mut client,
        "SELECT 'sales.plain'::regclass::oid, 'names'::regclass::oid, 'one_code'::regclass::oid",
    );
    for change in [
        "ALTER TABLE Sales.plain ADD b INTEGER",
        "RENAME TABLE Sales.plain TO Sales.fancy",
        "REPLACE VIEW names AS SELECT id FROM Customers",
        "BT",
        "CREATE TABLE unfinished (a INTEGER)",
    ] {
        client.batch_execute(change).unwrap();
    }
    let after = "SELECT 'sales.fancy'::regclass::oid, 'names'::regclass::oid, 'one_code'::regclass::oid";
    assert_eq!(rows(&mut client, after), before);
    assert_eq!(rows(&mut client, "SELECT to_regclass('unfinished')"), ["unfinished"]);
    assert_eq!(rows(&mut served.client(), "SELECT to_regclass('unfinished')"), ["-"]);
}

#[test]
fn a_user_sees_only_what_they_have_a_right_on() {
    let (served, mut dbc) = shop();
    let mut ann = served.client_of("ann", "a long secret").unwrap();
    let tables =
        "SELECT table_name FROM information_schema.tables WHERE table_schema !~ '^(pg_|information_)'";
    let hidden =
        "SELECT (SELECT count(*) FROM pg_namespace WHERE nspname = 'sales'), to_regclass('dbc.customers'),
        (SELECT count(*) FROM pg_description), (SELECT count(*) FROM pg_constraint WHERE contype = 'f')";
    assert_eq!(rows(&mut ann, tables), [""; 0]);
    dbc.batch_execute("GRANT INSERT ON Orders TO ann").unwrap();
    assert_eq!(rows(&mut ann, tables), ["ORDERS"]);
    assert_eq!(rows(&mut ann, hidden), ["0|-|0|0"]);
    let view = &rows(&mut dbc, "SELECT 'names'::regclass::oid")[0];
    assert_eq!(rows(&mut ann, &format!("SELECT pg_get_viewdef({view})")), ["-"]);
    let rights =
        "SELECT has_table_privilege('dbc.orders', 'insert'), has_table_privilege('dbc.orders', 'select')";
    assert_eq!(rows(&mut ann, rights), ["t|f"]);
    dbc.batch_execute("REVOKE INSERT ON Orders FROM ann").unwrap();
    assert_eq!(rows(&mut ann, tables), [""; 0]);
    assert_eq!(rows(&mut dbc, "SELECT rolpassword FROM pg_authid WHERE rolname = 'ann'"), ["-"]);
}

#[test]
fn subqueries_are_answered_for_each_outer_row() {
    let (_served, mut client) = shop();
    let mut each = |value: &str| {
        rows(&mut client, &format!("SELECT {value} FROM pg_class c WHERE {OWN} ORDER BY relname"))
    };
    let columns = "FROM pg_attribute WHERE attrelid = c.oid";
    assert_eq!(each("(SELECT count(*) FROM pg_index WHERE indrelid = c.oid)"), ["2", "2", "0"]);
    assert_eq!(each(&format!("(SELECT count(*) + relnatts {columns} AND attnum > 4)")), ["4", "6", "1"]);
    assert_eq!(
        each(&format!("(SELECT attname {columns} ORDER BY 1 LIMIT 1)")),
        ["balance", "customer", "who"]
    );
    assert_eq!(
        each(&format!("(SELECT attname {columns} ORDER BY 1 LIMIT 1 OFFSET 1)")),
        ["code", "line", "-"]
    );
    assert_eq!(
        each(&format!("ARRAY(SELECT attnum {columns} AND attnotnull ORDER BY 1 DESC)")),
        ["{3,2,1}", "{2,1}", "{}"]
    );
    assert_eq!(
        each(&format!("1 NOT IN (SELECT nullif(attnum, 1) {columns} AND attnotnull)")),
        ["-", "-", "t"]
    );
    let nested = format!(
        "EXISTS (SELECT 1 {columns} AND EXISTS (SELECT 1 FROM pg_constraint
        WHERE conrelid = c.oid AND attnum = ANY (conkey) AND contype = 'f'))"
    );
    assert_eq!(each(&nested), ["f", "t", "f"]);
    assert_fails(
        &mut client,
        &format!("SELECT (SELECT attname {columns}) FROM pg_class c WHERE {OWN}"),
        3669,
    );
}

#[test]
fn functions_give_sets_in_the_select_list_and_in_from() {
    let (_served, mut client) = shop();
    let key = "pg_index WHERE indexrelid = 'orders_pkey'::regclass";
    let query = format!("SELECT unnest(indkey), generate_subscripts(indkey, 1) FROM {key}");
    assert_eq!(rows(&mut client, &query), ["2|0", "1|1"]);
    let query =
        format!("SELECT k, n FROM (SELECT indkey FROM {key}) i, unnest(indkey) WITH ORDINALITY u (k, n)");
    assert_eq!(rows(&mut client, &query), ["2|1", "1|2"]);
    let query = format!(
        "SELECT relname, s FROM pg_class LEFT JOIN generate_series(4, relnatts) s ON s > 4 WHERE {OWN} ORDER BY 1"
    );
    assert_eq!(rows(&mut client, &query), ["Customers|-", "ORDERS|5", "names|-"]);
}

#[test]
fn parameters_and_binary_results_have_postgres_types() {
    let (_served, mut client) = shop();
    let query = "SELECT c.oid, relname, relkind, conkey, reltuples FROM pg_class c JOIN pg_constraint ON conrelid = c.oid
        WHERE relname = ANY ($1) AND contype = $2 AND relnatts > $3 AND c.oid <> $4 LIMIT $5";
    let statement = client.prepare(query).unwrap();
    assert_eq!(statement.params(), [Type::NAME_ARRAY, Type::CHAR, Type::INT2, Type::OID, Type::INT8]);
    let arguments: [&(dyn ToSql + Sync); 5] =
        [&vec!["orders", "a \"b\""], &(b'p' as i8), &1_i16, &0_u32, &9_i64];
    let row = client.query_one(&statement, &arguments).unwrap();
    assert_eq!(rows(&mut client, "SELECT 'orders'::regclass::oid"), [row.get::<_, u32>(0).to_string()]);
    assert_eq!(
        (row.get(1), row.get(2), row.get(3), row.get(4)),
        ("orders", b'r' as i8, vec![2_i16, 1], -1_f32)
    );
}

#[test]
fn a_users_query_never_gets_postgres_rules() {
    let (_served, mut client) = shop();
    client.batch_execute("CREATE TABLE pg_notes (pg_class VARCHAR(20))").unwrap();
    client.batch_execute("INSERT INTO pg_notes VALUES ('FROM pg_type')").unwrap();
    let query = "SELECT pg_class FROM pg_notes /* , pg_class */ WHERE pg_class = 'from PG_TYPE  '";
    assert_eq!(rows(&mut client, query), ["FROM pg_type"]);
    assert_fails(&mut client, "SELECT 1 FROM pg_notes, pg_class", 9900);
}

#[test]
fn what_cannot_be_answered_truly_is_refused() {
    let (_served, mut client) = shop();
    for (query, number) in [
        ("SELECT * FROM pg_stat_activity", 9900),
        ("SELECT * FROM pg_catalog.nothing", 3807),
        ("SELECT nothing FROM pg_class", 5628),
        ("SELECT 'nothing'::regclass", 3807),
        ("SELECT pg_read_file('rowhash.toml')", 9900),
        ("SELECT set_config('search_path', 'sales', false)", 9900),
        ("SELECT * INTO copied FROM pg_class", 9900),
        ("WITH gone AS (DELETE FROM pg_class RETURNING *) SELECT * FROM pg_type", 9900),
        ("SELECT repeat('x', 2000000000) FROM pg_class", 9900),
    ] {
        assert_fails(&mut client, query, number);
    }
}

#[test]
fn no_query_grows_without_bound() {
    let (_served, mut client) = shop();
    let chain = |first: &str, step: &str| {
        let steps = (1..=12).map(|at| format!(", t{at} AS ({})", step.replace('@', &format!("t{}", at - 1))));
        format!(
            "WITH t0 AS ({first} FROM pg_am){} SELECT * FROM t12 WHERE x IS NOT NULL",
            String::from_iter(steps)
        )
    };
    for query in [
        format!("SELECT {}1{} FROM pg_am", "(".repeat(5000), ")".repeat(5000)),
        format!("SELECT 1{} FROM pg_am", " + 1".repeat(3900)),
        format!("SELECT 1::int{} FROM pg_am", "[]".repeat(60_000)),
        format!("SELECT 1 FROM pg_am{}", " JOIN pg_am".repeat(1900)),
        format!("SELECT 1 FROM pg_am{}", " UNION SELECT 1".repeat(5000)),
        format!("SELECT 1 FROM pg_am{}", ", pg_am".repeat(5000)),
        format!("SELECT '{}' FROM pg_am", "x".repeat(2 << 20)),
        chain("SELECT oid AS x", "SELECT a.x FROM @ a, @ b"),
        chain("SELECT oid AS x", "SELECT x + x + x + x AS x FROM @"),
        chain("SELECT 'aaaaaaaaaa' AS x", "SELECT replace(x, 'a', 'aaaaaaaaaa') AS x FROM @"),
        "SELECT generate_series(1, 1000000000) FROM pg_am".into(),
        format!(
            "SELECT a, generate_series(1, 10000) FROM (SELECT amname || '{}' AS a FROM pg_am) t",
            "x".repeat(20_000)
        ),
    ] {
        assert_fails(&mut client, &query, 9901);
    }
    // The parser tries each of these words as a name too, so it may report either fault.
    for word in ["NOT ", "CASE - ", "a.NOT - "] {
        assert!(client.simple_query(&format!("SELECT {}1 1 FROM pg_am", word.repeat(45))).is_err());
    }
    assert_eq!(rows(&mut client, "SELECT current_schema()"), ["dbc"]);
}

#[test]
fn a_cancel_stops_a_join_that_gives_no_rows() {
    let (_served, mut client) = shop();
    let token = client.cancel_token();
    let query = "SELECT count(*) FROM pg_type a, pg_type b, pg_proc c, pg_proc d WHERE a.oid + b.oid + c.oid + d.oid = 1";
    std::thread::scope(|scope| {
        let running = scope.spawn(|| assert_fails(&mut client, query, 3110));
        while !running.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(300));
            token.cancel_query(postgres::NoTls).unwrap();
        }
    });
}
