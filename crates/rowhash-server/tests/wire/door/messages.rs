use std::io::Write;
use std::net::Shutdown;

use rowhash_server::Config;
use rowhash_sql::REQUEST_BYTES_MAX;

use super::*;
use crate::support::{message, query};

/// Every kind of message that a session takes.
fn conversation() -> Vec<Vec<u8>> {
    vec![
        query("SELECT 'é'"),
        message(b'P', &[b"s\0SELECT $1 + 1\0", b"\0\x01\0\0\0\x17"]),
        message(b'B', &[b"p\0s\0", b"\0\x01\0\x01", b"\0\x01\0\0\0\x04\0\0\0\x07", b"\0\x01\0\0"]),
        message(b'D', &[b"Pp\0"]),
        message(b'E', &[b"p\0\0\0\0\0"]),
        message(b'C', &[b"Ss\0"]),
        message(b'H', &[]),
        message(b'S', &[]),
        message(b'd', &[b"1\n"]),
        message(b'c', &[]),
        message(b'f', &[b"why\0"]),
    ]
}

#[test]
fn a_malformed_message_is_a_fatal_error() {
    let served = Served::new();
    for (bytes, words) in [
        (b"Q\0\0\0\x03".to_vec(), "length as 3"),
        (b"Q\x7f\xff\xff\xff".to_vec(), "limit"),
        (b"B\x04\0\0\x05".to_vec(), "limit"),
        (b"d\xff\xff\xff\xff".to_vec(), "limit"),
        (b"S\0\x01\0\0".to_vec(), "limit"),
        (message(b'?', &[]), "type '?'"),
        (message(b'p', &[b"x\0"]), "type 'p'"),
        (message(b'Q', &[b"SELECT 1"]), "terminator"),
        (message(b'Q', &[b"DELETE FROM t\0 WHERE a = 1\0"]), "goes on"),
        (message(b'S', &[b"x"]), "goes on"),
        (message(b'P', &[b"\0SELECT 1\0\xff\xff"]), "ends before"),
        (message(b'B', &[b"\0\0\0\0\0\x01\0\0\0\x09ab\0\0"]), "ends before"),
        (message(b'B', &[b"\0\0\0\0\0\x01\xff\xff\xff\xfe\0\0"]), "ends before"),
        (message(b'E', &[b"\0"]), "ends before"),
        (message(b'D', &[]), "ends before"),
        (message(b'D', &[b"X\0"]), "neither"),
    ] {
        let error = served.raw().write(&bytes).fatal();
        assert_error(&error, 9908, words);
        assert_eq!(error.field('C'), "08P01");
    }
    for bytes in
        [&b"\0\0\0\0"[..], b"\0\0\0\x04", b"\0\0\x28\0", b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\x09\0\x03\0\0u"]
    {
        assert_eq!(served.stranger().write(bytes).fatal().field('C'), "08P01");
    }
    assert_works(&mut served.raw());
}

#[test]
fn a_request_that_is_too_long_or_not_utf8_fails_alone() {
    let served = Served::new();
    let mut raw = served.raw();
    for (text, number) in [(b"SELECT '\xe9'".to_vec(), 6706), (vec![b' '; 2 * REQUEST_BYTES_MAX], 9901)] {
        let simple = raw.send(b'Q', &[&text, b"\0"]).answers();
        let extended =
            raw.send(b'P', &[b"\0", &text, b"\0\0\0"]).send(b'D', &[b"S\0"]).send(b'S', &[]).answers();
        for answers in [simple, extended] {
            assert_eq!(kinds(&answers), "EZ");
            assert_error(&answers[0], number, "");
        }
        assert_works(&mut raw);
    }
}

#[test]
fn messages_may_arrive_a_byte_at_a_time() {
    let served = Served::new();
    let mut raw = served.raw();
    conversation().concat().chunks(1).for_each(|byte| _ = raw.write(byte));
    assert_eq!([kinds(&raw.answers()), kinds(&raw.answers())], ["TDCZ", "12TDC3Z"]);
    assert_works(&mut raw);
}

#[test]
fn a_client_may_send_a_long_pipeline_before_it_reads() {
    let served = Served::new();
    let mut raw = served.raw();
    // Far more, each way, than the kernel's buffers hold.
    let text = "x".repeat(30_000);
    (0..1000).for_each(|n| _ = raw.write(&query(&format!("SELECT '{text}{n}' AS a"))));
    (0..1000).for_each(|n| assert!(raw.answers()[1].body.ends_with(format!("x{n}").as_bytes())));
}

#[test]
fn copy_data_may_be_cut_anywhere_and_be_longer_than_other_messages() {
    let served = Served::with(Config { message_bytes_max: 1000, ..Config::default() });
    let mut raw = served.raw();
    raw.query("CREATE MULTISET TABLE t (a INTEGER)");
    let rows: String = (1..=100_000).map(|n| format!("{n}\n")).collect();
    let (head, tail) = rows.as_bytes().split_at(10_000);
    let pieces: Vec<u8> =
        head.chunks(7).flat_map(|it| [message(b'd', &[it]), message(b'd', &[])].concat()).collect();
    raw.write(&query("COPY t FROM STDIN")).write(&pieces).send(b'd', &[tail]).send(b'c', &[]);
    assert_eq!(raw.answers()[1].body, b"COPY 100000\0");
    assert!(raw.query("SELECT SUM(CAST(a AS BIGINT)) FROM t")[1].body.ends_with(b"5000050000"));
}

#[test]
fn damaged_messages_cause_no_internal_error() {
    let served = Served::new();
    let mut bystander = served.raw();
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut raw, mut messages) = if seed % 2 == 0 {
            (served.raw(), conversation())
        } else {
            let first = message(b'p', &[b"SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc"]);
            (served.stranger(), vec![as_user("dbc"), first, message(b'p', &[b"c=biws,r=abc,p=AAAA"])])
        };
        let which = random.usize(..messages.len());
        let (bytes, byte) = (&mut messages[which], random.choice([0, 1, 0x7f, 0x80, 0xff, b',']).unwrap());
        let at = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => bytes[at] = byte,
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes.insert(at, byte),
            3 => bytes.truncate(at),
            _ => *bytes = message(bytes[0], &[&bytes[5..at.max(5)]]),
        }
        // The server may have hung up already.
        let _ = raw.stream.write_all(&messages.concat()).and_then(|()| raw.stream.shutdown(Shutdown::Write));
        while let Some(answer) = raw.next() {
            assert!(answer.kind != 'E' || !answer.field('M').contains("9999"), "seed {seed}");
        }
    }
    assert_works(&mut bystander);
}
