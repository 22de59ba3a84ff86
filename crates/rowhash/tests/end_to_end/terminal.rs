//! The shell, driven through a pseudo-terminal: keys go in, and what it draws is read back.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rowhash::{Database, Options};
use rowhash_server::{Config, Server};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::Sandbox;

const COLUMNS: u16 = 60;
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
/// The editor turns on bracketed paste when it is ready for keys, and off when it has an entry.
const READY: &str = "\x1b[?2004h";
const ENTERED: &str = "\x1b[?2004l";

struct Terminal {
    keys: File,
    drawn: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    shell: Child,
}

impl Terminal {
    fn start(sandbox: &Sandbox, arguments: &[&str], no_colour: &str) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keys = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&keys).unwrap();
        tcsetwinsize(&keys, Winsize { ws_row: 24, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let screen = || pty::ioctl_tiocgptpeer(&keys, flags).unwrap();
        let mut command = sandbox.command(arguments);
        command.stdin(screen()).stdout(screen()).stderr(screen());
        command.env("TERM", "xterm").env("NO_COLOR", no_colour).env("ROWHASH_HISTORY", "history");
        // SAFETY: both are bare system calls, which may be made between fork and exec.
        unsafe {
            command.pre_exec(|| {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?)
            })
        };
        let ((sender, drawn), mut reader) = (mpsc::channel(), keys.try_clone().unwrap());
        let shell = command.spawn().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                _ = sender.send(buffer[..count].to_vec());
            }
        });
        let mut terminal = Self { keys, drawn, unread: Vec::new(), shell };
        terminal.until(READY);
        terminal
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// What is drawn before `wanted`.
    #[track_caller]
    fn until(&mut self, wanted: &str) -> String {
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, wanted.as_bytes()) {
                let before = String::from_utf8_lossy(&self.unread[..at]).replace('\r', "");
                self.unread.drain(..at + wanted.len());
                return before;
            }
            match self.drawn.recv_timeout(Duration::from_secs(60)) {
                Ok(more) => self.unread.extend(more),
                Err(_) => panic!("{wanted:?} is not in {:?}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    /// Types an entry, and gives what is printed for it.
    #[track_caller]
    fn enter(&mut self, keys: &str) -> String {
        self.press(keys).press("\r").until(ENTERED);
        self.until(READY).trim_start_matches('\n').into()
    }

    #[track_caller]
    fn shows(&mut self, keys: &str, start: &str) {
        let printed = self.enter(keys);
        assert!(printed.starts_with(start), "{keys:?} gave:\n{printed}");
    }

    fn leave(mut self) -> Option<i32> {
        self.press(CTRL_D).shell.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

fn an_hour_at_the_prompt(place: &str) {
    let sandbox = Sandbox::new();
    let mut terminal = Terminal::start(&sandbox, &[place], "1");
    terminal.shows(
        "CREATE TABLE customers (\r  id INTEGER,\r  \"full name\" VARCHAR(200), region CHAR(2));",
        "Done. (",
    );
    terminal.shows("INSERT INTO custo\t VALUES (1, 'Åse' || CHR(27) || '[2J', NULL);", "Inserted 1 row. (");
    let table = "id  full name     region\n--  ------------  ------\n 1  Åse\\u{1b}[2J  NULL\n1 row. (";
    terminal.shows("sele\t * FROM dbc.cus\t;", table);
    terminal.shows(UP, table);
    terminal.shows("SELECT 1 AS a FROM customers c WHERE c.reg\t IS NULL AND fu\t <> '';", "a\n-\n1\n");
    let caret = "  SELECT id, regoin FROM customers\n             ^\nHint: Did you mean \"region\"?\n";
    assert_eq!(terminal.enter("SELECT id, regoin FROM customers;").split_once('\n').unwrap().1, caret);

    // Long text wraps, and too many columns turn into a list or into groups. Nothing is cut.
    let wide = Vec::from_iter((1..=9).map(|at| format!("{at}000000000 AS n{at}"))).join(", ");
    let twice = format!("{wide} UNION ALL SELECT {wide}");
    for (items, start, part, count) in [
        ("7 AS n, RPAD('x', 150, 'x') AS t", "n  t\n", "x", 150),
        (&wide, "n1  1000000000\nn2", "000000000", 9),
        (&twice, "        n1", "000000000", 20),
    ] {
        let printed = terminal.enter(&format!("SELECT {items};"));
        assert!(printed.starts_with(start) && printed.matches(part).count() == count, "{printed}");
        assert!(printed.lines().all(|line| line.len() <= COLUMNS.into()), "{printed}");
    }

    let steps = terminal.enter("EXPLAIN SELECT region, COUNT(*) FROM customers GROUP BY 1;");
    assert!(steps.starts_with("1)  First") && steps.contains("\n->  The contents"), "{steps}");
    assert!(steps.lines().all(|line| line.len() <= COLUMNS.into()), "{steps}");

    // What is typed ahead is kept.
    terminal.press("SELECT 1 AS a;\rSELECT 20 + 2 AS b;\r").until("22");
    terminal.until(READY);

    // Ctrl-C ends the request and the rest of its entry. The session, with its volatile table, stays.
    terminal.enter("CREATE VOLATILE TABLE kept AS (SELECT 42 AS answer) WITH DATA ON COMMIT PRESERVE ROWS;");
    terminal.shows("CREATE PROCEDURE spin () BEGIN\rLOOP\rEND LOOP;\rEND;", "Done. (");
    terminal.press("CALL sp\t (); DROP TABLE kept;\r").until("Ctrl-C cancels");
    assert!(terminal.press(CTRL_C).until(READY).contains("[Error 3110]"));
    terminal.press("DROP TABLE kept").press(CTRL_C).until(READY);
    terminal.shows("SELECT * FROM kep\t WHERE answ\t > 0;", "answer\n------\n    42\n");

    terminal.shows("BT;", "Transaction begun.");
    terminal.until("rowhash* ");
    terminal.shows("DELETE FROM custo\t;", "Deleted 1 row.");
    assert!(terminal.enter("SELECT 1 / 0;").ends_with("End it with ROLLBACK.\n"));
    terminal.shows("ROLLBACK;", "Rolled back.");
    terminal.shows("CREATE USER ann AS PERM = 0, PASSWORD = sesame;", "Done.");
    assert!(!terminal.enter("CREATE USER bob FROM nobody AS PASSWORD = sesame;").contains("sesame"));
    assert_eq!(terminal.leave(), Some(0));

    let history = sandbox.0.path().join("history");
    assert!(!std::fs::read_to_string(&history).unwrap().contains("sesame"));
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Terminal::start(&sandbox, &[], "1").shows(UP, "Rolled back.");
}

#[test]
fn the_shell_works_on_a_directory() {
    an_hour_at_the_prompt("db");
}

#[test]
fn the_shell_works_on_a_server() {
    let database = Database::temporary(&Options::default()).unwrap();
    database.set_password("dbc", "secret").unwrap();
    let server =
        Server::start(database, Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() }).unwrap();
    an_hour_at_the_prompt(&format!("postgresql://dbc:secret@{}", server.address()));
}

#[test]
fn there_is_colour_unless_no_color_is_set() {
    for (no_colour, has_colour) in [("", true), ("1", false)] {
        let sandbox = Sandbox::new();
        let mut terminal = Terminal::start(&sandbox, &[], no_colour);
        let typed = terminal.press("SELECT 'a' AS b;\r").until(ENTERED);
        let drawn = [typed, terminal.until(READY), terminal.enter("SELECT c;")];
        assert_eq!(drawn.map(|text| text.contains("\x1b[0m")), [has_colour; 3]);
    }
}

#[test]
fn completions_name_the_commands_and_options() {
    let script = Sandbox::new().run(&["completions", "bash"]).succeeded().stdout;
    assert!(["complete -F", "--format", "serve"].iter().all(|part| script.contains(part)));
}
