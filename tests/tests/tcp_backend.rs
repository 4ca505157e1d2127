//! Rust stores behind the TCP proxy, on a toy server that speaks first and has transactions.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use ratetwin::{Call, Campaign, Profile, Rule, Subject, SubjectReport, Verdict};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// `get KEY` reads a count, `set KEY COUNT` writes one, and `add KEY` does both at once. From `begin` to
/// `commit` a connection holds the one lock, and its `set` is lost if it closes first.
struct Toy {
    counts: Mutex<HashMap<String, u64>>,
    /// When it has answered so many requests, it fails in the way of `ending`.
    life: AtomicU64,
    ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    StopsListening,
    HangsUpOnAll,
    RestartsEmpty,
}

impl Toy {
    fn start(life: u64, ending: Ending) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let toy = Arc::new(Self { counts: Mutex::default(), life: life.into(), ending });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if ending == Ending::StopsListening && toy.life.load(Ordering::SeqCst) == 0 {
                    return;
                }
                let toy = Arc::clone(&toy);
                thread::spawn(move || toy.serve(&stream));
            }
        });
        address
    }

    fn serve(&self, mut stream: &std::net::TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        stream.write_all(b"0\n")?;
        let (mut held, mut unsaved) = (None, None);
        for line in io::BufReader::new(stream).lines() {
            let (line, is_in_transaction) = (line?, held.is_some());
            let mut counts = held.take().unwrap_or_else(|| self.counts.lock().unwrap());
            if self.life.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |life| life.checked_sub(1)).is_err()
            {
                if self.ending == Ending::RestartsEmpty {
                    counts.clear();
                    self.life.store(u64::MAX, Ordering::SeqCst);
                }
                return Ok(());
            }
            let mut reply = 0;
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["get", key] => reply = counts.get(key).copied().unwrap_or(0),
                ["add", key] => {
                    reply = *counts.entry(key.into()).and_modify(|count| *count += 1).or_insert(1)
                }
                ["set", key, count] => unsaved = Some((key.to_owned(), count.parse().unwrap())),
                _ => {}
            }
            if line == "begin" || (is_in_transaction && line != "commit") {
                held = Some(counts);
            } else {
                counts.extend(unsaved.take());
            }
            stream.write_all(format!("{reply}\n").as_bytes())?;
        }
        Ok(())
    }
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    async fn open(address: SocketAddr) -> io::Result<Self> {
        let mut connection = Self(BufReader::new(TcpStream::connect(address).await?));
        connection.0.get_ref().set_nodelay(true)?;
        connection.reply().await.map(|_| connection)
    }

    async fn reply(&mut self) -> io::Result<u64> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        line.trim().parse().map_err(|_| io::ErrorKind::UnexpectedEof.into())
    }

    async fn ask(&mut self, request: &str) -> io::Result<u64> {
        self.0.write_all(format!("{request}\n").as_bytes()).await?;
        self.reply().await
    }

    async fn read_then_write(&mut self, key: &str) -> io::Result<u64> {
        let count = self.ask(&format!("get {key}")).await? + 1;
        self.ask(&format!("set {key} {count}")).await.map(|_| count)
    }
}

#[derive(Clone, Copy)]
enum Way {
    Atomic,
    Transaction,
    ReadThenWrite,
}

struct Store {
    address: SocketAddr,
    namespace: String,
    window_ms: u64,
    /// A connection comes back only from a call that ended well.
    idle: Mutex<Vec<Connection>>,
}

impl Store {
    async fn hit(&self, call: Call<'_>, way: Way) -> io::Result<u64> {
        let hex = String::from_iter(call.key().bytes().map(|byte| format!("{byte:02x}")));
        let key = format!("{}:{}:{hex}", self.namespace, call.now() / self.window_ms);
        let idle = self.idle.lock().unwrap().pop();
        let mut connection =
            if let Some(idle) = idle { idle } else { Connection::open(self.address).await? };
        let count = match way {
            Way::Atomic => connection.ask(&format!("add {key}")).await?,
            Way::ReadThenWrite => connection.read_then_write(&key).await?,
            Way::Transaction => {
                connection.ask("begin").await?;
                let count = connection.read_then_write(&key).await?;
                connection.ask("commit").await.map(|_| count)?
            }
        };
        self.idle.lock().unwrap().push(connection);
        Ok(count)
    }
}

fn subject(server: impl std::fmt::Display, way: Way, resends: bool) -> Subject {
    Subject::new_async("toy", async |setup| Store {
        address: setup.tcp_address(),
        namespace: setup.namespace().into(),
        window_ms: setup.window_ms(),
        idle: Mutex::default(),
    })
    .hit(async move |store, call| match store.hit(call, way).await {
        Err(_) if resends => store.hit(call, way).await,
        first => first,
    })
    .clients()
    .on_tcp(server)
    .profile(Profile::new().late_ms(5_000))
    .into()
}

fn check(subject: Subject) -> SubjectReport {
    Campaign::new().seed(1).cases(64).check(subject)
}

fn healthy() -> SocketAddr {
    Toy::start(u64::MAX, Ending::HangsUpOnAll)
}

#[test]
fn correct_stores_pass_under_faults_and_the_rules_on_entries_are_skipped() {
    for way in [Way::Atomic, Way::Transaction] {
        let report = check(subject(healthy(), way, false));
        report.assert_passed();
        let late = "write landed after its caller gave up";
        for label in ["write applied, reply lost", late, "time-out", "cancelled call", "overlapping calls"] {
            assert!(report.reached().count(label) > 0, "{label}");
        }
        let why = |rule: Rule| report.skipped().iter().find(|it| it.what() == rule.name()).map(|it| it.why());
        let unseen = Some("the TCP proxy cannot see what the server stores");
        assert_eq!([Rule::Expiry, Rule::Recovery, Rule::AtMostOnce].map(why), [unseen, unseen, None]);
    }
}

#[test]
fn a_race_and_a_resend_are_caught() {
    for (way, resends, rule, calls) in [
        (Way::ReadThenWrite, false, Rule::Agreement, 2),
        (Way::Atomic, true, Rule::AtMostOnce, 1),
        (Way::Transaction, true, Rule::AtMostOnce, 1),
    ] {
        let report = check(subject(healthy(), way, resends));
        let found = Vec::from_iter(report.failures().iter().map(|failure| (failure.rule(), failure.calls())));
        assert_eq!(found, [(rule, calls)], "{report}");
    }
}

#[test]
fn a_server_that_fails_is_no_fault_of_the_store_s() {
    for (ending, cause) in [
        (Ending::StopsListening, "cannot connect to the server at 127.0.0.1:"),
        (Ending::HangsUpOnAll, "even with no fault, the server closes its connections"),
    ] {
        let report = check(subject(Toy::start(2, ending), Way::Atomic, false));
        assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
        assert!(report.problems()[0].contains(cause), "{report}");
    }
    check(subject(Toy::start(2, Ending::RestartsEmpty), Way::Atomic, false)).assert_passed();
}

#[test]
fn a_server_that_is_not_named_by_a_loopback_address_is_not_connected_to() {
    // This address would reach the test's own listener, if it were tried.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let report =
        check(subject(format!("0.0.0.0:{}", listener.local_addr().unwrap().port()), Way::Atomic, false));
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    assert!(report.problems()[0].contains("is not on loopback"), "{report}");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}
