//! The shell and the loader, given a server's URL. Most tests run a command both ways and compare.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rowhash::{Database, Options};
use rowhash_server::{Config, Server, Tls};

use crate::{Finished, Sandbox};

const PASSWORD: &str = "open@sesame";

struct Served {
    server: Server,
    sandbox: Sandbox,
}

impl Served {
    fn new() -> Self {
        Self::with(Sandbox::new(), Config::default())
    }

    fn with(sandbox: Sandbox, config: Config) -> Self {
        let database = Database::temporary(&Options::default()).unwrap();
        database.set_password("dbc", PASSWORD).unwrap();
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..config };
        Self { server: Server::start(database, config).unwrap(), sandbox }
    }

    fn url(&self, login: &str) -> String {
        format!("postgresql://{login}@{}", self.server.address())
    }

    /// `db` among the arguments stands for the server.
    fn run(&self, arguments: &[&str]) -> Finished {
        let url = self.url(&format!("dbc:{PASSWORD}"));
        self.sandbox.run(&Vec::from_iter(arguments.iter().map(|&it| if it == "db" { &url } else { it })))
    }

    /// Runs it on the server and on the sandbox's own database, which must not differ in anything.
    #[track_caller]
    fn both(&self, arguments: &[&str]) -> Finished {
        let (remote, local) = (self.run(arguments), self.sandbox.run(arguments));
        let all = |it: &Finished| (it.status, it.stdout.clone(), it.stderr.clone());
        assert_eq!(all(&remote), all(&local), "{arguments:?}");
        remote
    }

    #[track_caller]
    fn sql(&self, sql: &str) -> Finished {
        self.both(&["db", "--format", "csv", "-c", sql])
    }
}

const COLUMNS: &str = "(k INTEGER, n NUMBER, w DECIMAL(38,4), f FLOAT, d DATE FORMAT 'DD/MM/YYYY', c CHAR(4), \
    v VARCHAR(20), tz TIME(0) WITH TIME ZONE, sz TIMESTAMP WITH TIME ZONE, m INTERVAL MONTH, \
    ym INTERVAL YEAR TO MONTH, ms INTERVAL MINUTE TO SECOND(0), ds INTERVAL DAY(3) TO SECOND(2), b VARBYTE(3))";
const ROWS: &str = "VALUES (1, CAST(1 AS NUMBER) / 3, -12345678901234567890.5, 1e-300, DATE '2024-02-29', 'a', \
    'é\\N\"' || CHR(9) || CHR(10) || CHR(0) || ' ', TIME '23:00:00-05:30', TIMESTAMP '2024-02-29 23:30:00.000001+09:00', \
    INTERVAL '5' MONTH, INTERVAL -'1-02' YEAR TO MONTH, INTERVAL '10:20' MINUTE TO SECOND(0), \
    INTERVAL -'100 01:02:03.04' DAY(3) TO SECOND(2), '00FF'XB), \
    (2, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, ''XB)";

#[test]
fn every_type_prints_and_loads_as_it_does_embedded() {
    let served = Served::new();
    served.sql(&format!("CREATE TABLE t {COLUMNS}; CREATE TABLE u {COLUMNS}; INSERT u {ROWS}")).succeeded();
    let script = "SELECT u.*, NULL, k = 1 FROM u ORDER BY k; SELECT k FROM t; SHOW TABLE u;
                  SELECT calendar_date FROM Sys_Calendar.Calendar ORDER BY 1";
    for format in ["table", "csv", "json", "markdown"] {
        served.both(&["db", "--format", format, "-c", script]).succeeded();
    }
    let printed = served.sql("SELECT * FROM u ORDER BY k").stdout;
    assert!(printed.contains("23:00:00-05:30,2024-02-29 23:30:00.000001+09:00"), "{printed}");
    served.sandbox.write("a.csv", &printed);
    served.both(&["load", "db", "t", "a.csv"]).succeeded();
    assert_eq!(served.sql("SELECT * FROM t ORDER BY k").stdout, printed);
}

#[test]
fn counts_errors_and_transactions_are_the_same() {
    let served = Served::new();
    served.sql("CREATE SET TABLE t (k INTEGER, v CHAR(2)); INSERT t VALUES (1, 'a'), (2, 'b')").succeeded();
    served.sql("INSERT t SELECT * FROM t").said("left out 2 rows");
    served.sql("UPDATE t SET v = 'c' WHERE k = 3 ELSE INSERT t VALUES (3, 'c')").said("Inserted 1 row.");
    served
        .sql("MERGE INTO t USING VALUES (1) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 'm'")
        .said("0 inserted, 1 updated");
    served.sql("SELECT 1;\n  SELECT 'é',\n nope FROM t").failed("line 3, column 2");
    served.sql("SELECT 1 / (k - 2) FROM t").failed("[Error 2618]");
    served.sql("\\status").failed("[Error 3706]");
    served.sql("BT; BT; DELETE t; ET").failed("ended inside a transaction");
    served.sql("BT; DELETE t; SELECT 1 / 0").failed("has been rolled back");
    served.sql("INSERT t VALUES (4, 'long')").failed("[Error 3996]");
    served.both(&["db", "--exact", "-c", "INSERT t VALUES (4, 'long')"]).succeeded();
    assert_eq!(served.sql("SELECT * FROM t ORDER BY k").stdout, "k,v\n1,m\n2,b\n3,c\n4,lo\n");
}

#[test]
fn a_load_creates_a_missing_table_or_leaves_nothing() {
    let served = Served::new();
    served.sandbox.write("a.csv", "id,\"odd \"\"name\"\n1,x\n2,\n").write("bad.csv", "id,other\n3,y\n");
    served.sql("CREATE DATABASE shop AS PERM = 1e6; CREATE DATABASE tiny AS PERM = 10").succeeded();
    served.both(&["load", "db", "t", "a.csv", "bad.csv"]).failed("bad.csv");
    served.both(&["load", "db", "tiny.t", "a.csv"]).failed("[Error 2644]");
    assert_eq!(served.sql("SELECT COUNT(*) AS n FROM DBC.TablesV WHERE TableName = 't'").stdout, "n\n0\n");
    for table in ["t", "shop.t"] {
        served.both(&["load", "db", table, "a.csv"]).succeeded().said("CREATE MULTISET TABLE");
        served.both(&["load", "db", table, "a.csv"]).succeeded().said("Loaded 2 rows.");
        assert_eq!(served.sql(&format!("SELECT SUM(id) AS n FROM {table}")).stdout, "n\n6\n");
    }
}

#[test]
fn bad_rows_go_to_an_error_table_and_the_rest_are_loaded() {
    let served = Served::new();
    served.sql("CREATE TABLE t (k INTEGER NOT NULL CHECK (k < 100), d DATE)").succeeded();
    let rows = b"k,d\n1,13/04/2021\nx,y\n,2021-01-01\n100,\n2\n3,caf\xE9\n4,03/04/2021\n\"5\"x,\n";
    served.sandbox.write("a.csv", rows).write("doubt.csv", "k,d\n1,03/04/2021\n");
    served.both(&["load", "db", "t", "doubt.csv", "--errors", "e"]).failed("--date-order");
    served.both(&["load", "db", "t", "a.csv", "--errors", "t"]).failed("is not an error table");
    let loaded =
        served.both(&["load", "db", "t", "a.csv", "--errors", "e"]).succeeded().said("Loaded 2 rows.");
    loaded.said("Put 6 rows in the error table e. The first: [Error 2621] a.csv, line 3, column \"k\"");
    assert_eq!(served.sql("SELECT * FROM t ORDER BY k").stdout, "k,d\n1,2021-04-13\n4,2021-04-03\n");
    let errors =
        served.sql("SELECT LineNumber AS n, ColumnName AS c, RecordText AS r FROM e ORDER BY 1").stdout;
    let expected =
        "n,c,r\n3,k,\"x,y\"\n4,,\",2021-01-01\"\n5,,\"100,\"\n6,,2\n7,,\"3,caf\\xE9\"\n9,,\"\"\"5\"\"x,\"\n";
    assert_eq!(errors, expected);

    served
        .run(&["export", "db", "SELECT 100 - LineNumber + 4 AS k, CURRENT_DATE AS d FROM e", "a.parquet"])
        .succeeded();
    served.both(&["load", "db", "t", "a.parquet", "--errors", "e"]).said("Loaded 4 rows.").said("Put 2 rows");
}

#[test]
fn repeated_keys_and_orphans_go_to_the_error_table_with_their_lines() {
    let served = Served::new();
    let tables = "CREATE TABLE p (k INTEGER NOT NULL PRIMARY KEY); INSERT p VALUES (1);
        CREATE TABLE t (k INTEGER, u VARCHAR(3), p INTEGER REFERENCES p (k)) UNIQUE PRIMARY INDEX (k) UNIQUE INDEX (u);
        INSERT t VALUES (9, 'z', 1)";
    served.sql(tables).succeeded();
    served
        .sandbox
        .write("a.csv", "k,u,p\n1,a,2\n1,b,1\n\n9,c,\nx,d,1\n,e,\n")
        .write("b.csv", "k,u,p\n2,B,1\n,f,\n3,c,1\n");
    served.both(&["load", "db", "t", "a.csv", "b.csv", "--errors", "e"]).succeeded().said("skipped: 1.");
    assert_eq!(served.sql("SELECT * FROM t ORDER BY k").stdout, "k,u,p\n,e,\n1,b,1\n3,c,1\n9,z,1\n");
    let errors =
        served.sql("SELECT FileName AS f, LineNumber AS n, ErrorCode AS c FROM e ORDER BY 1, 2").stdout;
    assert_eq!(errors, "f,n,c\na.csv,2,2700\na.csv,5,2801\na.csv,6,2621\nb.csv,2,2803\nb.csv,3,2801\n");
}

#[test]
fn an_export_comes_in_pages_and_a_server_reads_no_file() {
    let served = Served::new();
    served.sql("SELECT 1").succeeded();
    let days = "SELECT calendar_date, CAST(day_of_calendar AS CHAR(100)) || '.' AS t FROM Sys_Calendar.Calendar ORDER BY 1";
    assert!(served.both(&["export", "db", days, "-"]).said("Exported 73414 rows.").stdout.len() > 4 << 20);

    served.sandbox.write("a.csv", "k\n1\n");
    let query = format!("SELECT * FROM '{}'", served.sandbox.0.path().join("a.csv").display());
    served.run(&["db", "-c", &query]).failed("[Error 370");
    served.run(&["export", "db", &query, "-"]).failed("[Error 370");
}

#[test]
fn a_load_names_the_first_fault_by_its_line_and_fills_defaults() {
    let served = Served::new();
    let tables = "CREATE SET TABLE t (k INTEGER CHECK (k >= 0), v VARCHAR(9) NOT NULL, d INTEGER DEFAULT 7);
        CREATE TABLE u (id INTEGER GENERATED ALWAYS AS IDENTITY, k INTEGER, v VARCHAR(9)) UNIQUE PRIMARY INDEX (k)";
    served.sql(tables).succeeded();
    // Several pieces, with records of two lines each.
    let rows: String = (0..150_000).map(|k| format!("{k},\"a\nb\"\n")).collect();
    for (last, words) in [("1,\n", "[Error 3604]"), ("-1,x\n", "[Error 5317]"), ("x,x\n", "column \"k\"")] {
        served.sandbox.write("a.csv", format!("k,v\n{rows}{last}{rows}y,y\n"));
        served.both(&["load", "db", "t", "a.csv"]).failed("a.csv, line 300002").said(words);
    }
    served.sandbox.write("a.csv", "k,v\n1,a\n1,a\n2,b\n");
    served.both(&["load", "db", "t", "a.csv"]).succeeded().said("left out 1 row as");
    assert_eq!(served.sql("SELECT * FROM t ORDER BY k").stdout, "k,v,d\n1,a,7\n2,b,7\n");
    served.sandbox.write("a.csv", "k,v\n1,a\n1,b\n").write("b.csv", "k,v\n1,a\n2,b\n");
    served.both(&["load", "db", "u", "a.csv"]).failed("[Error 2801]");
    served.both(&["load", "db", "u", "b.csv"]).succeeded();
    assert_eq!(served.sql("SELECT COUNT(DISTINCT id) AS n FROM u").stdout, "n\n2\n");
}

#[test]
fn the_url_gives_the_user_and_the_database_and_the_environment_the_password() {
    let served = Served::new();
    let setup = "CREATE USER ann AS PERM = 0, PASSWORD = hers; CREATE DATABASE shop AS PERM = 1e6;
                 CREATE TABLE shop.t (k INTEGER); GRANT SELECT ON shop TO ann";
    served.run(&["db", "-c", setup]).succeeded();
    served.sandbox.write("a.csv", "k\n1\n");
    let url = served.url("ann").replace("postgresql", "rowhash") + "/shop";
    let run = |arguments: &[&str], variables: &[(&str, &str)]| {
        let mut command = served.sandbox.command(arguments);
        command.env_remove("ROWHASH_PASSWORD").env_remove("PGPASSWORD").envs(variables.iter().copied());
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let select = [&*url, "--format", "csv", "-c", "SELECT USER AS u, COUNT(*) AS n FROM t"];
    assert_eq!(run(&select, &[("PGPASSWORD", "hers")]), "u,n\nann,0\n");
    assert!(
        run(&select, &[("ROWHASH_PASSWORD", "wrong"), ("PGPASSWORD", "hers")]).starts_with("[Error 8017]")
    );
    assert!(run(&select, &[]).contains("no password was given"));
    assert!(run(&["load", &url, "t", "a.csv"], &[("PGPASSWORD", "hers")]).starts_with("[Error 3523]"));
}

#[test]
fn an_aborted_shell_frees_its_locks_while_idle_and_then_fails() {
    let served = Served::new();
    served.run(&["db", "-c", "CREATE TABLE t (k INTEGER)"]).succeeded();
    let mut shell = served
        .sandbox
        .command(&[&served.url(&format!("dbc:{PASSWORD}")), "--format", "csv"])
        .spawn()
        .unwrap();
    let mut input = shell.stdin.take().unwrap();
    input.write_all(b"BT; INSERT t VALUES (1); SELECT SESSION;\n").unwrap();
    let number = BufReader::new(shell.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();

    let abort = format!("ABORT SESSION {number}; SELECT COUNT(*) AS n FROM t");
    assert_eq!(served.run(&["db", "--format", "csv", "-c", &abort]).succeeded().stdout, "n\n0\n");
    input.write_all(b"ET;\n").unwrap();
    let output = shell.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    // The server's last message can be lost with the connection.
    assert!(
        output.status.code() == Some(1) && ["3134", "9910"].iter().any(|it| stderr.contains(it)),
        "{stderr}"
    );
}

#[test]
fn a_mistyped_url_makes_no_directory_and_shows_no_password() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "k\n1\n");
    let url = "postgresql://ann:sesame@127.0.0.1:1/shop";
    let mistyped = [
        "postgresql:/ann:sesame@127.0.0.1:1",
        "postgresql//ann:sesame@127.0.0.1:1",
        "postgrseql://ann:sesame@127.0.0.1:1",
        "jdbc:postgresql://127.0.0.1:1?password=sesame",
        "postgresql://ann:sesame",
        "postgresql://ann:1/sesame@127.0.0.1:1",
        "postgresql://127.0.0.1:1?pasword=sesame",
        "ann:sesame@127.0.0.1:1",
        "host=127.0.0.1 password=sesame",
    ];
    let mut commands = vec![vec!["db", url], vec!["load", "db", url, "a.csv"], vec!["load", "db", "t", url]];
    commands.extend(["demo", "check"].map(|command| vec![command, url]));
    commands.extend([vec!["serve", url, "--listen", "127.0.0.1:0"], vec![url, "--amps", "2"]]);
    commands.extend(mistyped.iter().flat_map(|&url| [vec![url], vec!["load", url, "t", "a.csv"]]));
    for command in commands {
        let Finished { status, stderr, .. } = sandbox.run(&command);
        assert!(status == Some(2) && !stderr.contains("sesame"), "{command:?}: {stderr}");
    }
    assert_eq!(std::fs::read_dir(&sandbox.0).unwrap().count(), 1);
}

#[test]
fn a_server_that_asks_for_a_weak_password_gets_none() {
    let cleartext = b"R\0\0\0\x08\0\0\0\x03";
    for request in [&cleartext[..], b"R\0\0\0\x0C\0\0\0\x05salt"] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("postgresql://ann:sesame@{}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (mut stream, mut received) = (listener.accept().unwrap().0, Vec::new());
            stream.write_all(request).unwrap();
            _ = stream.read_to_end(&mut received);
            received
        });
        Sandbox::new().run(&[&url, "-c", "SELECT 1"]).failed("the password was not sent");
        let received = server.join().unwrap();
        assert_eq!(received[..4], (received.len() as u32).to_be_bytes(), "there is only the startup packet");
    }
}

#[test]
fn tls_trusts_only_the_named_certificate_for_the_named_host() {
    for is_ca in [rcgen::IsCa::NoCa, rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained)] {
        let sandbox = Sandbox::new();
        for name in ["own", "other"] {
            let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
            parameters.is_ca = is_ca;
            let key = rcgen::KeyPair::generate().unwrap();
            sandbox.write(&format!("{name}.pem"), parameters.self_signed(&key).unwrap().pem());
            sandbox.write(&format!("{name}.key"), key.serialize_pem());
        }
        let [certificate, key] = ["own.pem", "own.key"].map(|name| sandbox.0.path().join(name));
        std::fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        let tls = Some(Tls::from_files(&certificate, &key).unwrap());
        let served = Served::with(sandbox, Config { tls, ..Config::default() });
        let run = |host: &str, parameters: &str| {
            let url = served.url(&format!("dbc:{PASSWORD}")).replace("127.0.0.1", host) + parameters;
            let sql = "SELECT Encrypted FROM DBC.SessionInfoV WHERE SessionNo = SESSION";
            served.sandbox.run(&[&url, "--format", "csv", "-c", sql])
        };
        assert_eq!(run("localhost", "?sslrootcert=own.pem").succeeded().stdout, "Encrypted\nY\n");
        run("localhost", "?sslrootcert=other.pem").failed("certificate");
        run("localhost", "?sslmode=require").failed("certificate");
        run("127.0.0.1", "?sslrootcert=own.pem").failed("certificate");
    }
    let served = Served::new();
    served.sandbox.write("own.pem", rcgen::generate_simple_self_signed([]).unwrap().cert.pem());
    let url = served.url("dbc:x") + "?sslrootcert=own.pem";
    served.sandbox.run(&[&url, "-c", "SELECT 1"]).failed("does not support TLS");
}
