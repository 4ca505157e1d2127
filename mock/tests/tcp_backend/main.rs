//! The proxy, between sockets whose two ends are both the test's.

use std::future::poll_fn;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ratetwin_mock::tcp::Tcp;
use ratetwin_mock::{Control, Fault, Moment, Outcome, RequestId, Settings};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

struct Rig {
    listener: TcpListener,
    tcp: Tcp,
    gate: Arc<dyn Control>,
}

impl Rig {
    fn in_calls() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tcp = Tcp::gated(&listener.local_addr().unwrap().to_string()).unwrap();
        assert_eq!(rest(&mut listener.accept().unwrap().0), "", "the probe sends nothing");
        let gate = tcp.control();
        gate.begin_calls();
        Self { listener, tcp, gate }
    }

    /// The client's end and the server's.
    fn connect(&self) -> [TcpStream; 2] {
        let ends = [TcpStream::connect(self.tcp.address()).unwrap(), self.listener.accept().unwrap().0];
        ends.iter().for_each(|end| end.set_read_timeout(Some(PATIENCE)).unwrap());
        ends
    }

    fn arrival(&self) -> RequestId {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let arrival = poll_fn(|context| self.gate.poll_arrival(context));
        runtime.block_on(async { tokio::time::timeout(PATIENCE, arrival).await }).unwrap().0
    }

    fn send(&self, client: &mut TcpStream, text: &str, fault: Option<Fault>) {
        say(client, text);
        self.gate.admit(self.arrival(), fault.as_ref());
    }

    fn pass_to(&self, ms: u64) {
        self.gate.set_time(Moment { elapsed_ms: ms, wall_ms: ms });
    }

    /// Asserts that nothing has come, once the proxy has done all that it can.
    fn assert_silent(&self, end: &mut TcpStream) {
        self.gate.wait_for_server();
        end.set_nonblocking(true).unwrap();
        assert_eq!(end.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
        end.set_nonblocking(false).unwrap();
    }

    fn log(&self) -> Vec<(String, Outcome)> {
        Vec::from_iter(self.gate.take_log().into_iter().map(|it| (it.operation.into(), it.outcome)))
    }
}

fn say(end: &mut TcpStream, text: &str) {
    end.write_all(text.as_bytes()).unwrap();
}

fn hear(end: &mut TcpStream, text: &str) {
    let mut heard = vec![0; text.len()];
    end.read_exact(&mut heard).unwrap();
    assert!(heard == text.as_bytes());
}

/// All that comes before the connection closes.
fn rest(end: &mut TcpStream) -> String {
    let mut heard = String::new();
    end.read_to_string(&mut heard).unwrap();
    heard
}

#[test]
fn a_request_lasts_until_the_server_speaks_and_is_logged_by_size_alone() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    say(&mut server, "greeting");
    hear(&mut client, "greeting");
    say(&mut client, "pass");
    let first = rig.arrival();
    rig.assert_silent(&mut server);
    rig.gate.admit(first, None);
    hear(&mut server, "pass");
    say(&mut client, "word");
    hear(&mut server, "word");
    for part in ["o", "k"] {
        say(&mut server, part);
        hear(&mut client, part);
    }
    rig.send(&mut client, "?", None);
    hear(&mut server, "?");
    assert_eq!(rig.log(), [("4 bytes".into(), Outcome::Forwarded), ("1 byte".into(), Outcome::Forwarded)]);
}

#[test]
fn a_refused_request_never_reaches_the_server() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    rig.send(&mut client, "hit", Some(Fault::Dropped { applied: false }));
    assert_eq!([rest(&mut client), rest(&mut server)], ["", ""]);
    assert_eq!(rig.log(), [("3 bytes".into(), Outcome::NotRun)]);
    assert_eq!(rig.tcp.lapses().hang_ups, 0);
}

#[test]
fn a_reply_is_lost_only_after_the_whole_request_has_gone() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    rig.send(&mut client, "one ", Some(Fault::Dropped { applied: true }));
    hear(&mut server, "one ");
    say(&mut client, "two");
    hear(&mut server, "two");
    say(&mut server, "done");
    assert_eq!([rest(&mut client), rest(&mut server)], ["", ""]);
}

#[test]
fn where_no_reply_comes_the_cut_falls_as_the_calls_end() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    rig.send(&mut client, "noreply", Some(Fault::Dropped { applied: true }));
    hear(&mut server, "noreply");
    rig.assert_silent(&mut client);
    rig.gate.end_calls();
    assert_eq!(rest(&mut client), "");
}

#[test]
fn delays_go_by_virtual_time_and_end_with_the_calls() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    rig.send(&mut client, "a", Some(Fault::SlowRequest { ms: 10 }));
    rig.pass_to(9);
    rig.assert_silent(&mut server);
    rig.pass_to(10);
    hear(&mut server, "a");
    say(&mut server, "1");
    hear(&mut client, "1");

    rig.send(&mut client, "b", Some(Fault::SlowReply { ms: 10 }));
    hear(&mut server, "b");
    say(&mut server, "2");
    rig.assert_silent(&mut client);
    rig.pass_to(20);
    hear(&mut client, "2");

    rig.send(&mut client, "c", Some(Fault::SlowRequest { ms: 10 }));
    rig.gate.end_calls();
    hear(&mut server, "c");
}

#[test]
fn a_late_request_lands_when_it_is_due_or_when_another_is_stuck() {
    let rig = Rig::in_calls();
    for is_due in [true, false] {
        let [mut client, mut server] = rig.connect();
        rig.send(&mut client, "commit", Some(Fault::LandsLate { ms: 10 }));
        assert_eq!(rest(&mut client), "");
        rig.assert_silent(&mut server);
        let [mut blocked, never_answers] = rig.connect();
        if is_due {
            rig.pass_to(11)
        } else {
            rig.send(&mut blocked, "lock", None)
        }
        assert_eq!(rest(&mut server), "commit");
        drop((server, blocked, never_answers));
        rig.gate.begin_calls();
    }
    assert!(rig.tcp.lapses().stalled > Duration::ZERO);
}

#[test]
fn a_request_that_waits_at_the_server_holds_up_no_other() {
    let rig = Rig::in_calls();
    let ([mut blocked, _never_answers], [mut client, mut server]) = (rig.connect(), rig.connect());
    rig.send(&mut blocked, "lock", None);
    assert_eq!(rig.gate.wait_for_server(), 1);
    rig.send(&mut client, "commit", None);
    hear(&mut server, "commit");
}

#[test]
fn between_calls_requests_pass_unlogged_and_a_half_closed_client_is_answered() {
    let rig = Rig::in_calls();
    rig.gate.end_calls();
    let [mut client, mut server] = rig.connect();
    say(&mut client, "create");
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(&mut server), "create");
    say(&mut server, "made");
    drop(server);
    assert_eq!(rest(&mut client), "made");
    assert_eq!((rig.log(), rig.tcp.lapses().hang_ups), (vec![], 0));
}

#[test]
fn a_flood_is_not_buffered_and_arrives_whole() {
    let rig = Rig::in_calls();
    let [mut client, mut server] = rig.connect();
    client.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let (block, mut sent) = (vec![b'x'; 1 << 20], 0);
    while let Ok(written) = client.write(&block) {
        sent += written;
        assert!(sent < 256 << 20, "a request at the gate is read without end");
    }
    rig.gate.admit(rig.arrival(), None);
    let flood = "x".repeat(sent);
    hear(&mut server, &flood);
    thread::scope(|scope| {
        scope.spawn(|| say(&mut server, &flood));
        hear(&mut client, &flood);
    });
    assert_eq!(rig.log().len(), 1);
}

#[test]
fn a_server_that_goes_is_noted() {
    let rig = Rig::in_calls();
    let [mut client, server] = rig.connect();
    drop(server);
    assert_eq!((rest(&mut client), rig.tcp.lapses().hang_ups), (String::new(), 1));

    // A connected socket keeps its port from other tests, and does not listen on it.
    let deaf = client.local_addr().unwrap().to_string();
    let refusal = rig.tcp.redirect(&deaf).unwrap_err().to_string();
    assert!(refusal.starts_with(&format!("cannot connect to the server at {deaf}: ")), "{refusal}");
    assert!(Tcp::gated(&deaf).is_err() && rig.tcp.failure().is_none());
    assert_eq!(rest(&mut TcpStream::connect(rig.tcp.address()).unwrap()), "");
    assert_eq!(rig.tcp.failure().unwrap().to_string(), refusal);
    rig.gate.restart(Settings::default(), Moment::default());
    assert!(rig.tcp.failure().is_none());
}
