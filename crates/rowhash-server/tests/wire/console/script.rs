use super::*;

const DAYS: &str = "CREATE TABLE days AS (SELECT day_of_calendar AS id, day_of_week AS weekday \
    FROM Sys_Calendar.CALENDAR WHERE day_of_calendar <= 7000) WITH DATA PRIMARY INDEX (id)";

#[test]
fn a_script_stops_at_its_first_error_and_says_where_that_is() {
    let served = console(Config::default());
    let seat = served.seat();
    let sql = "CREATE TABLE t (a BIGINT, b DECIMAL(5,2));\nINSERT INTO t VALUES (9007199254740993, NULL);\n\
               SELECT * FROM t; SELECT 'é', c FROM t; DROP TABLE t";
    let answer = seat.run(sql);
    assert_eq!(each(&answer["results"], "command"), json!(["CREATE TABLE", "INSERT", "SELECT"]));
    assert_eq!(answer["results"][1]["changed"], 1);
    assert_eq!(answer["results"][2]["rows"], json!([["9007199254740993", null]]));
    let place = |error: &Value| ["number", "line", "column"].map(|field| error[field].as_u64().unwrap());
    assert_eq!(place(&answer["error"]), [5628, 3, 30]);
    let explained =
        seat.call("run", json!({ "sql": "  DELETE FROM t; SELECT c FROM t", "explain": true })).json();
    assert_eq!(place(&explained["error"]), [5628, 1, 25]);
    assert_eq!(seat.rows("SELECT COUNT(*) FROM t"), json!([["1"]]));
}

#[test]
fn results_are_cut_by_rows_and_by_bytes() {
    let served = prepared(DAYS);
    let seat = served.seat();
    let told = |sql: &str| {
        let result = &seat.run(sql)["results"][0];
        (
            items(&result["rows"]).len(),
            result["counted"] == true,
            result["full"] == true,
            result["count"].as_u64().unwrap(),
        )
    };
    assert_eq!(told("SELECT * FROM days"), (1000, true, false, 7000));
    assert_eq!(told("SELECT RPAD('x', 20000, 'x') FROM days WHERE id <= 500"), (419, true, true, 500));
    seat.rows("BT");
    assert!(matches!(told("SELECT a.id FROM days a, days b"), (1000, false, false, 1_000_000..)));
    assert_eq!(seat.await_state(seat.number, "IDLE")["RequestText"], Value::Null);
    seat.call("run", json!({ "sql": "SELECT 1", "rows": 10_001 })).assert_refused(400, "10000 rows");
    seat.call("run", json!({ "sql": "SELECT 1;".repeat(1001) })).assert_refused(400, "1000 statements");
}

#[test]
fn a_plan_has_the_steps_of_explain_and_the_rows_of_each_amp() {
    let served = prepared(DAYS);
    let seat = served.seat();
    let query = "SELECT weekday, RANK() OVER (PARTITION BY weekday ORDER BY id) FROM days WHERE id > 0";
    let steps = &seat.run(query)["results"][0]["plan"]["steps"];
    assert_eq!(each(steps, "movement"), json!(["redistributed", "answer"]));
    assert_eq!((&steps[0]["tables"], &steps[1]["spools"]), (&json!(["DBC.days"]), &json!([1])));
    let mut expected = [0; 4];
    for row in
        items(&seat.rows("SELECT HASHAMP(HASHBUCKET(HASHROW(weekday))), COUNT(*) FROM days GROUP BY 1"))
    {
        let [amp, rows] = [0, 1].map(|at| row[at].as_str().unwrap().parse::<usize>().unwrap());
        expected[amp] = rows;
    }
    assert_eq!(steps[0]["actual"]["rows_per_amp"], json!(expected));

    let explained = &seat.call("run", json!({ "sql": query, "explain": true })).json()["results"][0];
    let words =
        items(&explained["rows"]).iter().flat_map(|line| line[0].as_str().unwrap().split_whitespace());
    let text = Vec::from_iter(words).join(" ");
    assert_eq!(each(&explained["plan"]["steps"], "actual"), json!([null, null]));
    let last = &steps[1];
    assert!(text.contains(&format!("{}) {}", last["number"], last["text"].as_str().unwrap())), "{text}");

    let update = &seat.run("UPDATE days SET weekday = 0 WHERE weekday = 1")["results"][0]["plan"];
    assert_eq!(update["change"], "MERGE Update to DBC.days");
    assert_eq!(update["steps"][0]["actual"]["rows_read"], 7000);
}

#[test]
fn a_plan_does_not_count_the_rows_that_a_view_hides() {
    let served = prepared(&format!(
        "{DAYS}; CREATE VIEW few AS SELECT id FROM days WHERE weekday = 1; \
         CREATE USER ada AS PERM = 0, PASSWORD = secret; GRANT SELECT ON few TO ada"
    ));
    let result = &served.seat_of("ada", "secret").run("SELECT id FROM dbc.few")["results"][0];
    assert_eq!((&result["count"], each(&result["plan"]["steps"], "actual")), (&json!(1000), json!([null])));
}

#[test]
fn a_request_is_cancelled_by_its_page_by_hanging_up_or_by_a_user_with_the_right() {
    let served = prepared("CREATE TABLE t (a INT); CREATE USER ada AS PERM = 0, PASSWORD = secret");
    let (holder, seat, ada) = (served.seat(), served.seat(), served.seat_of("ada", "secret"));
    holder.rows("BT; INSERT INTO t VALUES (1)");
    let block = || {
        let waiting = seat.start("run", json!({ "sql": "SELECT * FROM t" }));
        let id: u64 = seat.await_state(seat.number, "BLOCKED")["QueryID"].as_str().unwrap().parse().unwrap();
        (waiting, json!({ "session": seat.number, "query": id }))
    };
    let assert_cancelled = |waiting| {
        assert_eq!(Reply::read(waiting).json()["error"]["message"], "the request was cancelled");
    };

    let (waiting, earlier) = block();
    seat.call("run", json!({ "sql": "SELECT 1" })).assert_refused(409, "another request");
    seat.call("stop", json!({})).json();
    assert_cancelled(waiting);

    let (waiting, request) = block();
    assert_eq!(each(&ada.call("sessions", json!({})).json(), "UserName"), json!(["ada"]));
    ada.call("cancel", request.clone()).assert_refused(403, "ABORTSESSION");
    holder.call("cancel", earlier).json();
    assert_eq!(holder.await_state(seat.number, "BLOCKED")["RequestText"], "SELECT * FROM t");
    holder.call("cancel", request).json();
    assert_cancelled(waiting);

    drop(block());
    holder.await_state(seat.number, "IDLE");
    eventually(|| seat.call("run", json!({ "sql": "SELECT 1" })).status == 200);
}
