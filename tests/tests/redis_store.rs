//! The Redis store, on a plain server and under the gate's faults.

use std::io::Write;
use std::net::TcpListener;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use ratetwin_limiter::redis::{RedisStore, RedisStoreBuilder};
use ratetwin_limiter::{AsyncStore, Error, ErrorKind, Failsafe, StoreLimiter, Tally};
use ratetwin_mock::redis::{Redis, RedisError, RedisServer};
use ratetwin_mock::{Control, Expiry, Fault, Moment, Outcome, Settings, Status};
use redis::{Client, FromRedisValue};

const MINUTE: u64 = 60_000;

fn skip<T>(why: impl std::fmt::Display) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
    None
}

fn installed<T>(started: Result<T, RedisError>) -> Option<T> {
    match started {
        Err(error @ RedisError::NotInstalled) => skip(error),
        started => Some(started.unwrap()),
    }
}

fn builder(url: &str, window_ms: u64) -> RedisStoreBuilder {
    RedisStore::builder(Client::open(url).unwrap(), window_ms).timeout(Duration::from_secs(60))
}

fn ask<T: FromRedisValue>(server: &RedisServer, line: &str) -> T {
    let mut connection = Client::open(server.url()).unwrap().get_connection().unwrap();
    redis::Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).query(&mut connection).unwrap()
}

async fn count(store: &RedisStore, key: &str, now: u64) -> u64 {
    store.hit(key, now).await.unwrap().count()
}

/// The error's kind, and whether it may have counted.
#[track_caller]
fn failure<T: std::fmt::Debug>(result: Result<T, Error>) -> (ErrorKind, bool) {
    let error = result.unwrap_err();
    assert!(!format!("{error:?}").contains("secret"), "{error:?}");
    (error.kind(), error.may_have_counted())
}

/// Runs `call`, whose commands meet `faults` in turn and then none.
async fn through<T>(control: &dyn Control, faults: &[Fault], call: impl Future<Output = T>) -> T {
    let (mut call, mut faults) = (pin!(call), faults.iter());
    loop {
        tokio::select! {
            output = &mut call => return output,
            (request, _) = std::future::poll_fn(|context| control.poll_arrival(context)) => {
                control.admit(request, faults.next());
            }
        }
    }
}

fn at(ms: u64) -> Moment {
    Moment { elapsed_ms: ms, wall_ms: ms }
}

#[tokio::test]
async fn the_stored_layout_and_expiry_are_pinned() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let Some(()) = redis.has_virtual_clock().then_some(()).or_else(|| skip("no virtual clock")) else {
        return;
    };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    for (now, count) in [(120_500, 1), (179_999, 2)] {
        control.set_time(at(now));
        assert_eq!(through(&*control, &[], store.hit("a:b", now)).await.unwrap(), Tally::new(count, 180_000));
        let [change] = &control.take_log().pop().unwrap().changes[..] else { panic!("not one change") };
        assert_eq!(
            (&*change.entry, change.numbers[0].after, change.expiry),
            ("RL#60000:2:a:b", Some(count as f64), Expiry::At(120_500 + 90_000 + 1))
        );
    }
}

#[tokio::test]
async fn a_fault_fails_one_call_at_most_and_is_never_counted_twice() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    through(&*control, &[], count(&store, "warm", 0)).await;
    let server_error = |status| Fault::ServerError { status, applied: false };
    let cases = [
        (vec![Fault::Dropped { applied: false }], true, 1),
        (vec![Fault::Dropped { applied: true }], true, 2),
        (vec![Fault::LandsLate { ms: 1 }], true, 2),
        (vec![server_error(Status::Unavailable)], false, 1),
        (vec![server_error(Status::Internal)], true, 1),
        (vec![Fault::FlushScripts, Fault::Dropped { applied: true }], true, 2),
    ];
    for (faults, may_have_counted, next) in cases {
        control.restart(Settings::default(), at(0));
        let result = through(&*control, &faults, store.hit("secret", 0)).await;
        assert_eq!(failure(result), (ErrorKind::Backend, may_have_counted), "{faults:?}");
        control.set_time(at(10));
        assert_eq!(through(&*control, &[], count(&store, "secret", 10)).await, next, "{faults:?}");
    }
}

#[tokio::test]
async fn a_flushed_script_is_sent_again_once() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    through(&*control, &[], count(&store, "a", 0)).await;
    control.take_log();
    assert_eq!(
        through(&*control, &[Fault::FlushScripts, Fault::FlushScripts], count(&store, "a", 0)).await,
        2
    );
    assert_eq!(through(&*control, &[], count(&store, "a", 0)).await, 3);
    let log = control.take_log();
    assert_eq!(
        log.iter().map(|exchange| (&*exchange.operation, exchange.outcome)).collect::<Vec<_>>(),
        [("EVALSHA", Outcome::ScriptMissing), ("EVAL", Outcome::Done), ("EVALSHA", Outcome::Done)]
    );
}

#[tokio::test]
async fn a_hit_that_times_out_does_not_hold_up_the_next() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    through(&*control, &[], count(&store, "secret", 0)).await;
    let lose_reply = async {
        let (request, _) = std::future::poll_fn(|context| control.poll_arrival(context)).await;
        control.admit(request, Some(&Fault::SlowReply { ms: 1 }));
        tokio::time::pause();
    };
    let (result, ()) = tokio::join!(store.hit("secret", 0), lose_reply);
    tokio::time::resume();
    assert_eq!(failure(result), (ErrorKind::DeadlineExceeded, true));
    assert_eq!(through(&*control, &[], count(&store, "secret", 0)).await, 3);
}

#[tokio::test]
async fn a_server_that_is_silent_or_cannot_be_joined_has_counted_nothing() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    let store = builder(&url, MINUTE).timeout(Duration::from_millis(20)).build().unwrap();
    assert_eq!(failure(store.hit("secret", 0).await), (ErrorKind::DeadlineExceeded, false));

    let Some(server) = installed(RedisServer::start()) else { return };
    let store = builder(&server.url().replace("//", "//app:word@"), MINUTE).build().unwrap();
    assert_eq!(failure(store.hit("secret", 0).await), (ErrorKind::Backend, false));
    ask::<()>(&server, "ACL SETUSER app on >word ~* +@all");
    assert_eq!(count(&store, "secret", 0).await, 1);
}

#[tokio::test]
async fn a_connection_that_broke_between_calls_fails_none() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let store = builder(&server.url(), MINUTE).build().unwrap();
    assert_eq!(count(&store, "a", 0).await, 1);
    // The runtime sees the break happen.
    assert_eq!(ask::<u64>(&server, "CLIENT KILL TYPE normal"), 1);
    tokio::time::sleep(Duration::from_millis(50)).await;
    assert_eq!(count(&store, "a", 0).await, 2);
    // It does not, and the connection has been idle.
    assert_eq!(ask::<u64>(&server, "CLIENT KILL TYPE normal"), 1);
    std::thread::sleep(Duration::from_millis(1_100));
    assert_eq!(count(&store, "a", 0).await, 3);
}

#[tokio::test]
async fn a_broken_connection_is_named_as_the_cause() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    let error =
        through(&*control, &[Fault::Dropped { applied: false }], store.hit("a", 0)).await.unwrap_err();
    assert_eq!(error.to_string(), "the connection to Redis broke");
}

#[tokio::test]
async fn a_key_that_redis_could_not_take_is_refused_before_connecting() {
    let unused = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", unused.local_addr().unwrap());
    let store = builder(&url, 1).prefix("p").build().unwrap();
    let key = String::from_utf8(vec![0; 512 << 20]).unwrap();
    let error = store.hit(&key, 0).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::KeyTooLong, false));
    assert!(error.to_string().contains(&format!("of {} bytes", key.len() + "p#1:0:".len())), "{error}");
}

#[tokio::test]
async fn hits_share_one_connection() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let builder = builder(&server.url(), MINUTE);
    let shown = format!("{builder:?}");
    assert!(shown.contains("window_ms: 60000") && !shown.contains("127.0.0.1"), "{shown}");

    // Each question takes a connection of its own, and Redis numbers them in turn.
    let (store, before) = (builder.build().unwrap(), ask::<u64>(&server, "CLIENT ID"));
    let shown = format!("{store:?}");
    assert!(shown.contains("#60000:") && !shown.contains("127.0.0.1"), "{shown}");
    for nth in 1..=20 {
        assert_eq!(count(&store, "a", 0).await, nth);
    }
    assert_eq!(ask::<u64>(&server, "CLIENT ID"), before + 2);
}

#[tokio::test]
async fn concurrent_hits_from_several_stores_each_get_their_own_count() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let urls = [server.url(), server.url() + "?protocol=resp3"];
    let stores = urls.map(|url| Arc::new(builder(&url, MINUTE).timeout(Duration::MAX).build().unwrap()));
    let mut hits = tokio::task::JoinSet::new();
    for store in stores.iter().cycle().take(1_000) {
        let store = Arc::clone(store);
        hits.spawn(async move { count(&store, "a", 0).await });
    }
    let mut counts = hits.join_all().await;
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=1_000));
}

#[tokio::test]
async fn reset_and_size_keep_to_their_own_prefix_and_length() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let settings = ["*", "?", "[a]", "\\a", "a", "", "a:1"].map(|prefix| (prefix, MINUTE));
    let open = |(prefix, length)| builder(&server.url(), length).prefix(prefix).build().unwrap();
    let stores: Vec<_> = settings.into_iter().chain([("a", 10 * MINUTE)]).map(open).collect();
    for store in &stores {
        for key in (0..300).map(|n| n.to_string()).chain(["", "\0", "0:0", "#", "é", "É"].map(String::from))
        {
            assert_eq!(count(store, &key, 0).await, 1);
        }
    }
    for store in &stores {
        assert_eq!(store.size().await.unwrap(), 306, "{store:?}");
        store.reset().await.unwrap();
        assert_eq!(store.size().await.unwrap(), 0);
    }
}

#[tokio::test]
async fn errors_from_redis_say_whether_they_counted_and_never_quote_the_key() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let store = builder(&server.url(), MINUTE).build().unwrap();
    let cases = [
        ("SET RL#60000:0:secret many", "PING", (ErrorKind::Malformed, false)),
        ("SET RL#60000:0:secret -1", "PING", (ErrorKind::Malformed, true)),
        ("SADD RL#60000:0:secret member", "PING", (ErrorKind::Malformed, false)),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", (ErrorKind::Backend, false)),
        ("ACL SETUSER default -set", "ACL SETUSER default +set", (ErrorKind::Backend, false)),
        ("ACL SETUSER default resetkeys ~other", "ACL SETUSER default allkeys", (ErrorKind::Backend, false)),
    ];
    for (spoil, mend, expected) in cases {
        ask::<()>(&server, "FLUSHALL");
        ask::<()>(&server, spoil);
        assert_eq!(failure(store.hit("secret", 0).await), expected, "{spoil}");
        ask::<()>(&server, mend);
    }
    assert_eq!(count(&store, "secret", 0).await, 1);
}

#[tokio::test]
async fn it_connects_on_first_use_and_lets_go_on_close() {
    let Some(redis) = installed(Redis::gated()) else { return };
    let (control, store) = (redis.control(), builder(&redis.url(), MINUTE).build().unwrap());
    assert_eq!(failure(store.hit("secret", u64::MAX).await), (ErrorKind::TimeOutOfRange, false));
    assert_eq!(redis.connections(), 0);
    through(&*control, &[], count(&store, "a", 0)).await;
    assert_eq!(redis.connections(), 1);
    store.close().await.unwrap();
    let released = async {
        while redis.connections() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), released).await.unwrap();
    assert_eq!(failure(store.hit("secret", 0).await), (ErrorKind::Closed, false));
}

#[tokio::test]
async fn bad_settings_are_refused_and_the_longest_life_works() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let with = |window_ms| builder(&server.url(), window_ms);
    let bad = [with(0), with(1 << 62), with(1).grace(Duration::MAX), with(1).prefix("a#b")];
    for builder in bad.into_iter().chain([with(1).timeout(Duration::ZERO)]) {
        assert_eq!(failure(builder.build()), (ErrorKind::InvalidConfig, false));
    }
    let store = with(1 << 62).grace(Duration::ZERO).build().unwrap();
    assert_eq!(store.hit("a", 0).await.unwrap(), Tally::new(1, 1 << 62));
}

#[tokio::test]
async fn a_primary_that_was_demoted_gets_a_new_connection_and_has_counted_nothing() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let (store, primary) =
        (builder(&server.url(), MINUTE).build().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    assert_eq!(count(&store, "secret", 0).await, 1);
    for serves_stale in ["yes", "no"] {
        ask::<()>(&server, &format!("CONFIG SET replica-serve-stale-data {serves_stale}"));
        ask::<()>(&server, &format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port()));
        assert_eq!(failure(store.hit("secret", 0).await), (ErrorKind::Backend, false));
        ask::<()>(&server, "REPLICAOF NO ONE");
        let before = ask::<u64>(&server, "CLIENT ID");
        count(&store, "secret", 0).await;
        assert_eq!(ask::<u64>(&server, "CLIENT ID"), before + 2, "it kept its connection");
    }
    assert_eq!(count(&store, "secret", 0).await, 4);
}

/// The URL of a server that gives `error` to every script and `OK` to all else, and how many have connected.
fn answering(error: String) -> (String, Arc<AtomicU32>) {
    let (listener, connections) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
    let (url, accepted) = (format!("redis://{}", listener.local_addr().unwrap()), Arc::clone(&connections));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            accepted.fetch_add(1, Relaxed);
            let mut parser = redis::Parser::new();
            while let Ok(command) = parser.parse_value(&stream) {
                let is_script = Vec::<String>::from_redis_value(command).unwrap()[0] == "EVALSHA";
                _ = write!(stream, "{}\r\n", if is_script { &error } else { "+OK" });
            }
        }
    });
    (url, connections)
}

#[tokio::test]
async fn the_errors_that_redis_6_wraps_are_read_by_their_own_code() {
    let cases = [
        ("@user_script: 1: -READONLY You can't write against a read only replica.", "READONLY", 2),
        ("@user_script: 1: -OOM command not allowed when used memory > 'maxmemory'.", "OOM", 1),
        ("@user_script: 1: -MISCONF Errors writing to the AOF file: No space left on device", "MISCONF", 1),
        ("@user_script: 1: -NOREPLICAS Not enough good replicas to write.", "NOREPLICAS", 1),
        ("@user_script: 1: The user executing the script can't run this command or subcommand", "NOPERM", 1),
        ("ERR about the key secret -READONLY", "ERR", 1),
    ];
    for (inner, code, connections) in cases {
        let (url, accepted) =
            answering(format!("-ERR Error running script (call to f_33b4): @user_script:1: {inner}"));
        let store = builder(&url, MINUTE).build().unwrap();
        for _ in 0..2 {
            let error = store.hit("secret", 0).await.unwrap_err();
            assert_eq!(error.to_string(), format!("Redis answered with {code}"));
            assert_eq!(failure::<()>(Err(error)), (ErrorKind::Backend, code == "ERR"));
        }
        assert_eq!(accepted.load(Relaxed), connections, "{code}");
    }
}

#[tokio::test]
async fn a_newer_servers_refusal_of_a_scripts_command_has_counted_nothing() {
    let refusal = "-ERR ACL failure in script: User default has no permissions to run the 'set' command";
    let store = builder(&answering(refusal.to_owned()).0, MINUTE).build().unwrap();
    assert_eq!(failure(store.hit("secret", 0).await), (ErrorKind::Backend, false));
}

#[tokio::test]
async fn the_acl_in_the_manual_is_enough() {
    let Some(server) = installed(RedisServer::start()) else { return };
    let manual = include_str!("../../docs/limiters.md");
    ask::<()>(&server, manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap());
    let store = builder(&server.url().replace("//", "//limiter:PASSWORD@"), MINUTE).build().unwrap();
    assert_eq!(
        [count(&store, "a", 0).await, count(&store, "a", 0).await, store.size().await.unwrap()],
        [1, 2, 1]
    );
    store.reset().await.unwrap();
}

#[tokio::test]
async fn a_breaker_spares_checks_the_time_out_of_a_frozen_server() {
    let frozen = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", frozen.local_addr().unwrap());
    let store = builder(&url, MINUTE).timeout(Duration::from_millis(10)).build().unwrap();
    let limiter = Failsafe::open(StoreLimiter::new(store, 1)).with_breaker(2, Duration::from_secs(3_600));
    for kind in [ErrorKind::DeadlineExceeded, ErrorKind::DeadlineExceeded, ErrorKind::BreakerOpen] {
        let outcome = limiter.check_async("a").await;
        assert!(
            matches!(&outcome, ratetwin_limiter::Outcome::FailedOpen(error) if error.kind() == kind),
            "{outcome:?}"
        );
    }
}
