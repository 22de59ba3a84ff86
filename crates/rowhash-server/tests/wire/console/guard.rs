use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::PKCS_ECDSA_P256_SHA256;
use rowhash_server::Listener;

use super::*;
use crate::support::tls::{encrypted, identity, load};

#[test]
fn every_answer_confines_the_page() {
    let served = console(Config::default());
    for line in ["GET /", "GET /console.js", "GET /nothing", "GET /health", "POST /api/run"] {
        let head = served.http(line, &[], "").head;
        for part in ["default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'", "nosniff"] {
            assert!(head.contains(part), "{line}: {head}");
        }
        assert!(!head.contains("unsafe-") && !head.contains("access-control"), "{line}: {head}");
    }
    let script = served.http("GET /console.js", &[], "");
    let tag = script.head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    assert_eq!(served.http("GET /console.js", &[("If-None-Match", tag)], "").status, 304);
    assert!(served.http("GET /licenses.txt", &[], "").body.contains("@codemirror/view"));
}

#[test]
fn other_origins_and_hosts_are_refused_even_with_a_token() {
    let served = console(Config::default());
    let seat = served.seat();
    let call =
        |header| served.http("POST /api/session", &[("Authorization", &seat.authorization), header], "{}");
    for origin in ["http://other.test", "http://localhost:1", "https://localhost", "null"] {
        call(("Origin", origin)).assert_refused(403, "another origin");
    }
    call(("Sec-Fetch-Site", "same-site")).assert_refused(403, "another origin");
    for host in ["other.test", "localhost.other.test:80", "127.0.0.1.other.test", "other.test@localhost", ""]
    {
        call(("Host", host)).assert_refused(403, "not a name of this server");
        assert_eq!(served.http("GET /metrics", &[("Host", host)], "").status, 403);
    }
    call(("Content-Type", "text/plain")).assert_refused(415, "application/json");
    for header in [("Origin", "http://localhost"), ("Host", "[::1]:80"), ("Host", "127.0.0.1")] {
        assert_eq!(call(header).json()["user"], "DBC");
    }
    let link = [("Sec-Fetch-Site", "cross-site"), ("Sec-Fetch-Mode", "navigate")];
    assert_eq!(["GET /", "GET /metrics"].map(|line| served.http(line, &link, "").status), [200, 403]);
}

#[test]
fn calls_are_bounded_and_bad_ones_name_their_fault() {
    let served = console(Config { message_bytes_max: 20_000, ..Config::default() });
    let seat = served.seat();
    seat.call("run", json!({ "sql": " ".repeat(20_000) })).assert_refused(413, "20000 bytes");
    served.try_seat("dbc", &"x".repeat(10_000)).assert_refused(413, "10000 bytes");
    seat.call("run", json!({ "sql": 1 })).assert_refused(400, "wrong type");
    served.http("POST /api/logon", &[], "{").assert_refused(400, "not JSON");
    assert_eq!(served.http("GET /", &[("Filler", &"x".repeat(40_000))], "").status, 431);
}

#[test]
fn a_client_that_says_nothing_is_dropped() {
    let served =
        console(Config { logon_timeout: std::time::Duration::from_millis(100), ..Config::default() });
    for start in ["", "GET / HT"] {
        let mut said = Vec::new();
        _ = served.send(start.as_bytes()).read_to_end(&mut said);
        assert!(!said.starts_with(b"HTTP/1.1 200"));
    }
    let promise = request("POST /api/logon", &[("Content-Length", "50")], "{");
    Reply::read(served.send(&promise)).assert_refused(408, "stalled");
}

#[test]
fn the_console_follows_the_rule_for_tls() {
    let any =
        Config { listen: ([127, 0, 0, 1], 0).into(), console: Some(([0; 4], 0).into()), ..Config::default() };
    assert!(Listener::bind(any).err().unwrap().to_string().contains("without TLS"));

    let (certificate, key) = identity(&PKCS_ECDSA_P256_SHA256);
    for require_tls in [false, true] {
        let served =
            console(Config { tls: load(&certificate.pem(), &key).ok(), require_tls, ..Config::default() });
        let https = |line: &str, headers: &[(&str, &str)]| {
            let mut stream = encrypted(served.dial(), certificate.der(), &["http/1.1"]);
            stream.write_all(&request(line, headers, "")).unwrap();
            Reply::read(stream)
        };
        assert_eq!(https("GET /", &[("Host", "db.test:443"), ("Origin", "https://db.test:443")]).status, 200);
        assert_eq!(https("GET /", &[("Host", "other.test")]).status, 403);
        if !require_tls {
            served.seat();
            continue;
        }
        served.try_seat("dbc", PASSWORD).assert_refused(403, "requires TLS");
        let users = "CREATE USER a AS PERM = 0, PASSWORD = pa; CREATE USER b AS PERM = 0, PASSWORD = pb; \
                     GRANT MONRESOURCE TO b";
        served.database.session().execute(users).unwrap();
        let scrape = |pair| {
            https("GET /metrics", &[("Authorization", &format!("Basic {}", BASE64_STANDARD.encode(pair)))])
        };
        assert_eq!(["", "b:wrong", "a:pa", "b:pb"].map(|pair| scrape(pair).status), [401, 401, 403, 200]);
        assert_eq!(https("GET /health", &[]).status, 200);
    }
}

#[test]
fn metrics_count_requests_and_name_nothing() {
    let served = prepared("CREATE TABLE payroll (id INT)");
    assert_eq!(served.http("GET /health", &[("Host", "any.test")], "").json(), json!({ "status": "ok" }));
    served.seat().run("SELECT 'secret' FROM payroll; SELECT 1 / 0");
    assert_eq!(served.try_seat("mallory", "guess").status, 401);
    let _client = served.client();
    let metrics = served.http("GET /metrics", &[], "").body;
    for line in [
        "rowhash_requests_total 3",
        "rowhash_requests_failed_total 1",
        "rowhash_request_duration_seconds_bucket{le=\"+Inf\"} 3",
        "rowhash_logons_refused_total 1",
        "rowhash_sessions 2",
        "rowhash_console_sessions 1",
        "rowhash_amps 4",
        "# EOF",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line}: {metrics}");
    }
    assert!(["payroll", "secret", "mallory", "DBC"].iter().all(|word| !metrics.contains(word)), "{metrics}");
}
