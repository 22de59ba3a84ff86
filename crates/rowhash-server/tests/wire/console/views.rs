use super::*;

const SHOP: &str =
    "CREATE MULTISET TABLE sales AS (SELECT day_of_calendar AS id, 1 AS store, calendar_date AS sold \
        FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 5000) WITH DATA PRIMARY INDEX (store);
    CREATE TABLE pairs (name VARCHAR(20), price DECIMAL(6,2)) PRIMARY INDEX (name, price);
    CREATE USER ada AS PERM = 0, PASSWORD = secret; GRANT INSERT ON sales TO ada";

fn name(table: &str) -> Value {
    json!({ "database": "dbc", "table": table })
}

#[test]
fn tables_show_their_skew_as_far_as_rights_allow() {
    let served = prepared(SHOP);
    let (dbc, ada) = (served.seat(), served.seat_of("ada", "secret"));
    let tables = &dbc.call("tables", json!({})).json()["tables"];
    assert_eq!((each(tables, "name"), each(tables, "skew")), (json!(["sales", "pairs"]), json!([75.0, 0.0])));
    assert_eq!(dbc.call("tables", json!({ "containing": "C.PA" })).json()["count"], 1);
    let amp: usize =
        dbc.rows("SELECT HASHAMP(HASHBUCKET(HASHROW(1)))")[0][0].as_str().unwrap().parse().unwrap();
    assert_eq!(dbc.call("table", name("sales")).json()["rows_per_amp"][amp], 5000);

    assert_eq!(each(&ada.call("tables", json!({})).json()["tables"], "rows"), json!([null]));
    assert_eq!(each(&ada.call("names", json!({})).json()["objects"], "name"), json!(["sales"]));
    assert_eq!(ada.call("table", name("sales")).json()["rows_per_amp"], Value::Null);
    ada.call("table", name("pairs")).assert_refused(400, "does not exist");
    ada.call("key", json!({ "of": name("pairs"), "fields": [] })).assert_refused(400, "does not exist");
    assert_eq!(ada.call("log", json!({ "order": "slowest" })).json(), json!([]));
    ada.call("advice/keys", name("sales")).assert_refused(403, "SELECT");
    let nodes = ada.call("nodes", json!({})).json();
    assert_eq!((each(&nodes["nodes"], "State"), &nodes["memory"]), (json!(["UP"]), &Value::Null));
}

#[test]
fn a_keys_way_is_that_of_the_hash_functions() {
    let served = prepared(SHOP);
    let seat = served.seat();
    let field = |text: &str, kind: &str| json!({ "text": text, "type": kind });
    for (input, sql, placement) in [
        (json!({ "fields": [field("1", "INTEGER")] }), "1", "exact"),
        (json!({ "fields": [field("2026-01-31", "DATE")] }), "DATE '2026-01-31'", "exact"),
        (json!({ "fields": [field("1.50", "DECIMAL"), { "text": null }] }), "1.50, NULL", "unconfirmed"),
        (
            json!({ "of": name("pairs"), "fields": [{ "text": "o'); --" }, { "text": "2" }] }),
            "'O''); --', 2.00",
            "alike",
        ),
    ] {
        let way = seat.call("key", input).json();
        let found = [
            format!("{:08X}", way["hash"].as_u64().unwrap()),
            way["bucket"].to_string(),
            way["amp"].to_string(),
        ];
        let expected = seat.rows(&format!("SELECT HASHROW({sql}) AS h, HASHBUCKET(h) AS b, HASHAMP(b)"));
        assert_eq!((json!([found]), &way["placement"]), (expected, &json!(placement)), "{sql}");
    }
    seat.call("key", json!({ "fields": [field("x", "INTEGER")] })).assert_refused(400, "x");
    seat.call("key", json!({ "of": name("pairs"), "fields": [] })).assert_refused(400, "takes 2 values");
}

#[test]
fn the_advisor_ranks_keys_and_weighs_the_query_log() {
    let served = prepared(SHOP);
    let seat = served.seat();
    let input = json!({ "database": "dbc", "table": "sales", "amps": 216 });
    let best = &seat.call("advice/keys", input).json()["advice"]["candidates"][0];
    assert_eq!((&best["columns"], items(&best["rows_per_amp"]).len()), (&json!(["id"]), 216));

    seat.rows("SELECT COUNT(*) FROM sales a JOIN sales b ON a.id = b.id");
    let advice = seat.call("advice/design", json!({})).json();
    assert_eq!(advice["proposals"][0]["columns"], json!(["id"]), "{advice}");
    seat.rows(advice["proposals"][0]["sql"].as_str().unwrap());
    assert_eq!(seat.call("table", name("sales")).json()["key"], json!(["id"]));
    seat.call("advice/design", json!({ "workload": "SELECT * FROM nothing" })).assert_refused(400, "nothing");
}
