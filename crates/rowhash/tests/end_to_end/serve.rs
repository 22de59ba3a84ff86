//! `rowhash serve`, as a process.

use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use postgres::{Client, NoTls};

use crate::{Finished, Sandbox};

const PASSWORD: &str = "only for tests";
const FREE_PORT: [&str; 2] = ["--listen", "127.0.0.1:0"];

struct Serving {
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
    address: SocketAddr,
}

/// `setting` is a shell command that prepares the process.
fn command(sandbox: &Sandbox, setting: &str, password: Option<&str>, flags: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setting} && exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_rowhash")]);
    command.args(["serve", "db"]).args(flags).current_dir(&sandbox.0).stderr(Stdio::piped());
    command.env_remove("ROWHASH_LOG").env_remove("ROWHASH_PASSWORD");
    command.envs(password.map(|password| ("ROWHASH_PASSWORD", password)));
    command
}

impl Serving {
    fn new(sandbox: &Sandbox, password: Option<&str>) -> Self {
        Self::of(command(sandbox, "true", password, &FREE_PORT))
    }

    fn of(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !said.contains("Listening on ") {
            assert_ne!(stderr.read_line(&mut said).unwrap(), 0, "{said}");
        }
        let address = said.split_whitespace().last().unwrap().parse().unwrap();
        Self { child, stderr, said, address }
    }

    fn client(&self, user: &str, password: &str) -> Result<Client, postgres::Error> {
        let mut config = Client::configure();
        config
            .hostaddr(self.address.ip())
            .port(self.address.port())
            .user(user)
            .password(password)
            .connect(NoTls)
    }

    /// Gives all that it wrote to standard error.
    fn stop(mut self, signal: &str) -> String {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        self.stderr.read_to_string(&mut self.said).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(0), "{}", self.said);
        std::mem::take(&mut self.said)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_signal_keeps_what_was_committed_and_nothing_else() {
    for signal in ["TERM", "INT"] {
        let sandbox = Sandbox::new();
        let flags = ["--listen", "localhost:0", "--amps", "3", "--threads", "2", "--stall-timeout", "0"];
        let serving = Serving::of(command(&sandbox, "true", Some(PASSWORD), &flags));
        let mut client = serving.client("dbc", PASSWORD).unwrap();
        for request in
            ["CREATE TABLE t (a INTEGER)", "INSERT INTO t VALUES (1)", "BT; INSERT INTO t VALUES (2)"]
        {
            client.batch_execute(request).unwrap();
        }
        assert!(serving.stop(signal).ends_with("stopped\n"));
        assert_eq!(sandbox.sql("SELECT a, HASHAMP() + 1 AS amps FROM t"), "a,amps\n1,3\n");
    }
}

#[test]
fn a_password_is_generated_once_and_can_be_reset() {
    let sandbox = Sandbox::new();
    let serving = Serving::new(&sandbox, None);
    let line = serving.said.lines().find(|line| line.contains("password")).unwrap();
    let password = line.split_whitespace().last().unwrap().to_owned();
    assert!(password.len() == 24 && serving.client("dbc", &password).is_ok());
    assert_eq!(serving.stop("TERM").matches(&password).count(), 1);

    for given in [None, Some(&*password)] {
        assert!(!Serving::new(&sandbox, given).stop("TERM").to_lowercase().contains("password"));
    }
    let serving = Serving::new(&sandbox, Some(PASSWORD));
    assert!(serving.client("dbc", PASSWORD).is_err() && serving.client("dbc", &password).is_ok());
    assert!(serving.stop("TERM").contains("ROWHASH_PASSWORD is ignored"));

    sandbox.sql("MODIFY USER dbc AS PASSWORD = \"a new one\"");
    assert!(Serving::new(&sandbox, None).client("dbc", "a new one").is_ok());
}

#[test]
fn a_mistake_leaves_no_database_behind() {
    let sandbox = Sandbox::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (password, flags, words) in [
        ("", &FREE_PORT[..], "ROWHASH_PASSWORD is empty"),
        (PASSWORD, &["--listen", "0.0.0.0:0"], "without TLS"),
        (PASSWORD, &["--listen", &taken], "cannot listen on"),
        (PASSWORD, &["--listen", "127.0.0.1:0", "--tls-cert", "a.pem", "--tls-key", "b.pem"], "read a.pem"),
    ] {
        let output = command(&sandbox, "true", Some(password), flags).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Finished { status: output.status.code(), stdout: String::new(), stderr }.failed(words);
    }
    for flags in [["--tls-cert", "a.pem"], ["--logon-timeout", "soon"], ["--max-connections", "0"]] {
        assert_eq!(sandbox.run(&[&["serve", "db"], &FREE_PORT[..], &flags].concat()).status, Some(2));
    }
    assert!(!sandbox.0.path().join("db").exists());
}

#[test]
fn the_log_has_logons_but_no_password_and_no_forged_line() {
    let sandbox = Sandbox::new();
    let serving = Serving::of(command(&sandbox, "export ROWHASH_LOG=debug", Some(PASSWORD), &FREE_PORT));
    assert!(serving.client("x\nforged \x1b[2J", "hunter2").is_err());
    let mut client = serving.client("dbc", PASSWORD).unwrap();
    client.batch_execute("MODIFY USER dbc AS PASSWORD = hunter3").unwrap();
    let log = serving.stop("TERM");
    for words in ["logon refused", r#"user="x\nforged \u{1b}[2J""#, "logon client=127.0.0.1:", "disconnected"]
    {
        assert!(log.contains(words), "{words} is not in {log}");
    }
    assert!(!log.contains("hunter") && !log.contains(PASSWORD), "{log}");
}

#[test]
fn every_file_is_private_whatever_the_umask() {
    fn count_private(path: &Path) -> usize {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
        1 + path.read_dir().into_iter().flatten().map(|it| count_private(&it.unwrap().path())).sum::<usize>()
    }
    let sandbox = Sandbox::new();
    let serving = Serving::of(command(&sandbox, "umask 0", Some(PASSWORD), &FREE_PORT));
    let create = "CREATE TABLE t AS (SELECT * FROM sys_calendar.calendar) WITH DATA";
    serving.client("dbc", PASSWORD).unwrap().batch_execute(create).unwrap();
    serving.stop("TERM");
    // The directory, its lock and its catalog; and for each AMP a directory, a log and a segment.
    assert!(count_private(&sandbox.0.path().join("db")) >= 3 + 4 * 3);
}

#[test]
fn a_clean_stop_leaves_the_queries_for_the_advisor() {
    let sandbox = Sandbox::with_table(
        "CREATE TABLE t AS (SELECT day_of_week, day_of_calendar FROM sys_calendar.calendar) WITH DATA",
    );
    for _ in 0..2 {
        let serving = Serving::new(&sandbox, Some(PASSWORD));
        let mut client = serving.client("dbc", PASSWORD).unwrap();
        client.query("SELECT * FROM t WHERE day_of_calendar = $1", &[&5_i32]).unwrap();
        client.batch_execute(&format!("MODIFY USER dbc AS PASSWORD = \"{PASSWORD}\"")).unwrap();
        assert!(client.batch_execute("SELECT missing FROM t").is_err());
        serving.stop("TERM");
    }
    let kept = std::fs::read_to_string(sandbox.0.path().join("db/query-log.json")).unwrap();
    assert!(!kept.contains(PASSWORD) && !kept.contains("missing"), "{kept}");
    let advice = sandbox.run(&["advise", "db"]).succeeded().stdout;
    assert!(
        advice.contains("1 statement in 2 runs") && advice.contains("INDEX (day_of_calendar);"),
        "{advice}"
    );
    sandbox.run(&["check", "db"]).succeeded();
}

#[test]
fn running_out_of_files_does_not_stop_the_server() {
    let sandbox = Sandbox::new();
    let serving = Serving::of(command(&sandbox, "ulimit -n 40", Some(PASSWORD), &FREE_PORT));
    let silent = || (0..100).map(|_| TcpStream::connect(serving.address).unwrap()).collect::<Vec<_>>();
    let (first, mut clients) = (silent(), Vec::new());
    clients.extend((0..20).map(|_| serving.client("dbc", PASSWORD).unwrap()));
    let second = silent();
    assert_eq!(serving.client("dbc", PASSWORD).err().unwrap().code().unwrap().code(), "53300");
    drop((first, second));
    clients.iter_mut().for_each(|client| client.batch_execute("SELECT 1").unwrap());
    drop(clients);
    assert!(serving.stop("TERM").contains("allows only 20 sessions"));
}
