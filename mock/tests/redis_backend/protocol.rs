//! What the proxy takes on the wire, and what it refuses.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use crate::rig::{Client, PATIENCE, Rig};

/// Writes `input`, admits that many commands, and reads until the proxy closes.
fn converse(rig: &Rig, input: &str, gated: usize) -> String {
    let mut stream = TcpStream::connect(rig.redis.url().trim_start_matches("redis://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(input.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    for _ in 0..gated {
        rig.control.admit(rig.arrival(), None);
    }
    let mut output = String::new();
    stream.read_to_string(&mut output).unwrap();
    output
}

#[test]
fn inline_commands_are_answered_in_order_up_to_quit() {
    let Some(rig) = Rig::start() else { return };
    let output = converse(&rig, "SET \"a b\" 4\r\n\r\nPING\nINCR 'a b'\r\nQUIT\r\nINCR c\r\n", 2);
    assert_eq!(output, "+OK\r\n+PONG\r\n:5\r\n+OK\r\n");
}

#[test]
fn resp3_replies_pass_through_unchanged() {
    let Some(rig) = Rig::start() else { return };
    let output = converse(&rig, "HELLO 3\nZINCRBY z 1.5 x\nHSET h f 1\nHGETALL h\nGET none\n", 4);
    assert!(output.starts_with('%'));
    assert!(output.ends_with(",1.5\r\n:1\r\n%1\r\n$1\r\nf\r\n$1\r\n1\r\n_\r\n"), "{output}");
}

#[test]
fn an_unfinished_or_doomed_transaction_gets_the_servers_own_replies() {
    let Some(rig) = Rig::start() else { return };
    assert_eq!(converse(&rig, "MULTI\nINCR a\n\n*1\r\n", 0), "+OK\r\n+QUEUED\r\n");
    let output = converse(&rig, "MULTI\nINCR\nINCR a\nEXEC\nINCR a\n", 2);
    let starts = Vec::from_iter(output.lines().filter_map(|line| line.split(' ').next()));
    assert_eq!(starts, ["+OK", "-ERR", "+QUEUED", "-EXECABORT", ":1"]);
}

#[test]
fn a_protocol_error_is_named_and_ends_that_connection_alone() {
    let Some(mut rig) = Rig::start() else { return };
    let output = converse(&rig, "*1\r\n$99999999999\r\n", 0);
    assert_eq!(output, "-ERR Protocol error: invalid bulk length; the limit is 64 MiB a command\r\n");
    assert_eq!(rig.run("INCR a"), "1");
}

#[test]
fn a_long_pipeline_may_be_written_before_any_reply_is_read() {
    let Some(rig) = Rig::start() else { return };
    let ping = format!("PING {}\r\n", "a".repeat(50_000));
    assert_eq!(converse(&rig, &ping.repeat(400), 0).len(), 400 * (8 + 50_000 + 2));
}

#[test]
fn commands_that_would_stall_the_engine_are_refused() {
    let Some(mut rig) = Rig::start() else { return };
    let refused = [
        ("BLPOP list 0", "blocking"),
        ("XREAD BLOCK 0 STREAMS s $", "blocking"),
        ("SUBSCRIBE channel", "pub/sub"),
        ("WAIT 1 0", ""),
        ("MONITOR", "control the server"),
        ("CLIENT REPLY OFF", "control the server"),
        ("CLIENT PAUSE 100000", "control the server"),
        ("DEBUG SLEEP 100", "control the server"),
        ("CONFIG SET notify-keyspace-events K", "control the server"),
        ("SHUTDOWN", "control the server"),
    ];
    for (command, why) in refused {
        let reply = rig.client.ungated(command);
        assert!(reply.starts_with("-ERR ratetwin's Redis does not run") && reply.contains(why), "{reply}");
    }
    for command in ["MULTI", "INCR a", "SUBSCRIBE channel"] {
        rig.client.ungated(command);
    }
    assert!(rig.run("EXEC").starts_with("-EXECABORT"));
    assert_eq!(rig.run("INCR a"), "1");
}

#[test]
fn housekeeping_is_neither_held_nor_logged() {
    let Some(rig) = Rig::start() else { return };
    let mut client = Client::connect(&format!("{}/2?protocol=resp3", rig.redis.url()));
    let commands =
        ["PING", "INFO", "CLIENT SETNAME a", "COMMAND COUNT", "SCRIPT EXISTS a", "FUNCTION LIST", "UNWATCH"];
    for command in commands {
        assert!(!client.ungated(command).starts_with('-'), "{command}");
    }
    assert_eq!(rig.control.take_log(), []);
}

#[test]
fn a_command_that_nobody_waited_for_does_not_outlive_a_drain() {
    let Some(mut rig) = Rig::start() else { return };
    for _ in 0..100 {
        let mut leaving = TcpStream::connect(rig.redis.url().trim_start_matches("redis://")).unwrap();
        leaving.write_all(b"INCR a\r\nINCR a\r\n").unwrap();
        drop(leaving);
        rig.redis.drain();
        assert_eq!(rig.control.applied_count(), 2);
        rig.restart(0);
    }
    assert_eq!(rig.run("GET a"), "nil");
}
