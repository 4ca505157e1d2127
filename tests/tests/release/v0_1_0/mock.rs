//! `ratetwin-mock`.

use std::fmt::Debug;
use std::hash::Hash;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::types::AttributeValue;
use ratetwin_mock::dynamodb::{
    Added, Counters, CountersError, DynamoDb, FaultsFile, FaultsFileError, Rule, Server, Stored, TableError,
    WireExchange,
};
use ratetwin_mock::redis::{Redis, RedisError, RedisServer};
use ratetwin_mock::{
    Access, Applied, Change, Control, Exception, Exchange, Expiry, Fault, Malformation, Moment, Number,
    Outcome, Partitions, Reason, RequestId, Settings, Shortage, Status,
};
use serde_json::json;

use super::{implement, installed};

implement!([Copy + Debug + Eq + Hash + Send + Sync]:
    Access, Exception, Malformation, Partitions, Reason, Settings, Shortage, Status);
implement!([Copy + Debug + Eq + Send + Sync]: Applied, Expiry, Moment, Outcome);
implement!([Clone + Debug + PartialEq + Send + Sync]:
    Added, Change, Exchange, FaultsFile, Number, Rule, Stored, WireExchange);
implement!([Clone + Eq + Hash + std::fmt::Display]: Fault);
implement!([Clone + Debug + Send + Sync]: Counters, DynamoDb);
implement!([Debug + Send + Sync]: Redis, RedisServer, Server);
implement!([Default]: DynamoDb, FaultsFile, Moment, Outcome, Settings);
implement!([std::error::Error + Send + Sync + 'static]: CountersError, FaultsFileError, RedisError, TableError);

/// A user's `Control`, with just the methods of this release.
struct Counted {
    inner: Arc<dyn Control>,
    admitted: AtomicUsize,
}

impl Control for Counted {
    fn restart(&self, settings: Settings, now: Moment) {
        self.inner.restart(settings, now);
    }

    fn poll_arrival(&self, context: &mut Context<'_>) -> Poll<(RequestId, Access)> {
        self.inner.poll_arrival(context)
    }

    fn admit(&self, request: usize, fault: Option<&Fault>) {
        self.admitted.fetch_add(1, Ordering::Relaxed);
        self.inner.admit(request, fault);
    }

    fn discard(&self, request: RequestId) {
        self.inner.discard(request);
    }

    fn next_due_ms(&self) -> Option<u64> {
        self.inner.next_due_ms()
    }

    fn set_time(&self, now: Moment) {
        self.inner.set_time(now);
    }

    fn applied_count(&self) -> u64 {
        self.inner.applied_count()
    }

    fn take_log(&self) -> Vec<Exchange> {
        self.inner.take_log()
    }
}

/// Runs a call of one request, whose fate `decide` settles.
fn through<T>(control: &dyn Control, call: impl Future<Output = T>, decide: impl FnOnce(RequestId)) -> T {
    let (mut call, context) = (pin!(call), &mut Context::from_waker(Waker::noop()));
    assert!(call.as_mut().poll(context).is_pending());
    let Poll::Ready((request, Access::Read | Access::Write)) = control.poll_arrival(context) else {
        panic!("no request reached the gate");
    };
    decide(request);
    let Poll::Ready(answer) = call.poll(context) else { panic!("the call did not end") };
    answer
}

async fn add(client: &Client, key: &str) -> bool {
    let update = client.update_item().table_name("limits").key("pk", AttributeValue::S(key.into()));
    let update = update.update_expression("ADD hits :one");
    update.expression_attribute_values(":one", AttributeValue::N("1".into())).send().await.is_ok()
}

#[test]
fn counters_are_driven_through_a_control_of_ones_own() {
    let counters = Counters::gated();
    let counted = Counted { inner: counters.control(), admitted: AtomicUsize::new(0) };
    let control: &dyn Control = &counted;
    let start = Moment { elapsed_ms: 0, wall_ms: 1_000 };
    control.restart(Settings::default(), start);
    let add = |fault: Option<Fault>| {
        let admit = |request| control.admit(request, fault.as_ref());
        through(control, counters.add("a", "w", 2, 60), admit).map(|added| match added {
            Added::Yes(stored) => (true, Some(stored)),
            Added::No(stored) => (false, stored),
        })
    };
    assert_eq!(add(None), Ok((true, Some(Stored::Count(1)))));
    assert_eq!(add(Some(Fault::Dropped { applied: true })), Err(CountersError::Dropped));
    assert_eq!(add(None), Ok((false, Some(Stored::Count(2)))));
    assert_eq!(add(Some(Fault::MissingTable)), Err(CountersError::Fault(Fault::MissingTable)));
    assert_eq!(add(Some(Fault::Malformed(Malformation::Text))), Ok((false, Some(Stored::Text))));

    let read = through(control, counters.read("b", "w", true), |request| {
        control.admit(request, Some(&Fault::SlowReply { ms: 7 }));
        assert_eq!(control.next_due_ms(), Some(7));
        control.set_time(Moment { elapsed_ms: 7, ..start });
    });
    assert_eq!(read, Ok(None));
    let lost = through(control, counters.read("b", "w", false), |request| control.discard(request));
    assert_eq!(lost, Err(CountersError::Dropped));
    assert_eq!((counted.admitted.load(Ordering::Relaxed), control.applied_count()), (6, 5));

    let log = control.take_log();
    let outcomes = [Outcome::Done, Outcome::Done, Outcome::ConditionFailed, Outcome::NotRun];
    assert_eq!([0, 1, 2, 3].map(|nth| log[nth].outcome), outcomes);
    let Exchange { operation, access, entries, sent, applied, fault, changes, .. } = &log[1];
    assert_eq!((&**operation, *access, &*entries[0], *sent), ("UpdateItem", Access::Write, "a | w", start));
    assert_eq!(applied.map(|Applied { order, at, .. }| (order, at)), Some((1, start)));
    assert_eq!(*fault, Some(Fault::Dropped { applied: true }));
    let Change { entry, numbers, expiry, .. } = &changes[0];
    assert_eq!((entry, *expiry), (&entries[0], Expiry::At(61_000)));
    let Number { name, before, after, .. } = &numbers[0];
    assert_eq!((&**name, *before, *after), ("count", Some(1.0), Some(2.0)));
    assert_eq!((log[4].met_malformed, log[4].stale, log[4].hot_partition), (true, false, false));
    let Moment { elapsed_ms, wall_ms } = log[5].answered.unwrap();
    assert_eq!((elapsed_ms, wall_ms), (7, 1_000));
}

#[tokio::test(start_paused = true)]
async fn a_mock_runs_by_itself_under_its_rules() {
    let fault = Fault::ServerError { status: Status::Internal, applied: true };
    let rule =
        Rule::new(fault).access(Access::Write).operation("UpdateItem").table("limits").key_contains("al");
    let rule = rule.from_ms(0).until_ms(60_000).skip(1).count(1).probability(1.0);
    let mut settings = Settings::default();
    settings.stale_ms = Some(200);
    settings.delete_after_ms = Some(0);
    settings.partitions = Some(Partitions::new(4, 1_000, 3_000));
    let mock = DynamoDb::with_faults(FaultsFile::default().seed(7).settings(settings).rule(rule));
    mock.create_table("limits", "pk", None, None).unwrap();
    assert!(mock.create_table("", "pk", None, None).is_err());
    mock.set_wall_clock(5_000);
    assert_eq!(mock.now().wall_ms, 5_000);

    let client = Client::from_conf(mock.client_config().retry_config(RetryConfig::disabled()).build());
    mock.record_wire();
    for (key, succeeds) in [("alice", true), ("bob", true), ("alice", false), ("alice", true)] {
        assert_eq!(add(&client, key).await, succeeds);
    }
    assert_eq!(mock.items("limits")[0]["hits"], json!({"N": "3"}));
    let WireExchange { operation, request, reply, .. } = mock.wire_log().remove(2);
    assert_eq!((&*operation, request.contains("alice"), reply.unwrap().0), ("UpdateItem", true, 500));
    assert_eq!(mock.log().len(), 4);
    const { assert!(DynamoDb::LOG_LIMIT >= 10_000) };

    mock.add_rule(Rule::new(Fault::MissingTable));
    assert!(!add(&mock.client(), "bob").await);
    mock.clear_rules();
    assert!(add(&mock.client(), "bob").await);
}

#[tokio::test]
async fn a_gated_mock_waits_for_its_control() {
    let mock = DynamoDb::gated();
    mock.create_table("limits", "pk", None, None).unwrap();
    let (client, control) = (mock.client(), mock.control());
    let gate = async {
        let (request, access) = std::future::poll_fn(|context| control.poll_arrival(context)).await;
        assert_eq!((access, mock.items("limits").len()), (Access::Write, 0));
        control.admit(request, None);
    };
    assert!(tokio::join!(add(&client, "a"), gate).0);
    assert_eq!(mock.items("limits").len(), 1);
}

#[test]
fn a_mock_serves_on_loopback() {
    let mock = DynamoDb::new();
    mock.create_table("limits", "pk", None, None).unwrap();
    let server: Server = mock.serve(0).unwrap();
    assert!(server.address().ip().is_loopback());
    assert!(server.url().starts_with(&format!("http://{}", server.address())));

    let mut stream = TcpStream::connect(server.address()).unwrap();
    let head = "POST / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 2";
    write!(stream, "{head}\r\nX-Amz-Target: DynamoDB_20120810.ListTables\r\n\r\n{{}}").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("\"limits\""), "{reply}");
}

#[test]
fn faults_keep_their_names() {
    let reason = Reason::index(Access::Read, Shortage::MaxOnDemand);
    assert_eq!((reason.is_index(), reason.shortage()), (true, Shortage::MaxOnDemand));
    assert_eq!(reason.to_string(), "IndexReadMaxOnDemandThroughputExceeded");
    assert_eq!(Reason::try_from(String::from(reason)).ok(), Some(reason));
    assert!(Reason::all().any(|known| known == reason));
    for (shortage, name) in [
        (Shortage::KeyRange, "KeyRangeThroughputExceeded"),
        (Shortage::Provisioned, "ProvisionedThroughputExceeded"),
        (Shortage::MaxOnDemand, "MaxOnDemandThroughputExceeded"),
        (Shortage::AccountLimit, "AccountLimitExceeded"),
    ] {
        assert_eq!((shortage.name(), Shortage::ALL.contains(&shortage)), (name, true));
    }
    for (exception, name) in [
        (Exception::Throttling, "ThrottlingException"),
        (Exception::ProvisionedThroughputExceeded, "ProvisionedThroughputExceededException"),
        (Exception::RequestLimitExceeded, "RequestLimitExceeded"),
    ] {
        assert_eq!((exception.name(), Exception::ALL.contains(&exception)), (name, true));
    }
    assert_eq!((u16::from(Status::Unavailable), Status::try_from(500).ok()), (503, Some(Status::Internal)));
    assert!(Fault::key_range_throttle(Access::Write).is_key_range_throttle());
    assert!(!Fault::FlushScripts.is_key_range_throttle());
    assert_eq!(serde_json::to_value(Fault::LandsLate { ms: 9 }).unwrap(), json!({"lands_late": {"ms": 9}}));
    assert_eq!(serde_json::from_value::<Fault>(json!("flush_scripts")).unwrap(), Fault::FlushScripts);

    let Partitions { count, write_units, read_units, .. } = Partitions::new(4, 10, 30);
    assert_eq!((count.get(), write_units, read_units), (4, 10, 30));
    assert_eq!(r#"{"format": 1, "seed": 3}"#.parse(), Ok(FaultsFile::default().seed(3)));
    assert!("[]".parse::<FaultsFile>().is_err());
}

#[tokio::test]
async fn redis_commands_wait_at_the_gate() {
    for start in [Redis::gated, Redis::gated_on_real_clock] {
        let Some(redis) = installed(start()) else { return };
        let control = redis.control();
        control.restart(Settings::default(), Moment::default());
        let client = redis::Client::open(redis.url()).unwrap();
        let mut connection = client.get_multiplexed_async_connection().await.unwrap();
        connection.set_response_timeout(std::time::Duration::from_secs(60));
        let gate = async {
            let (request, _) = std::future::poll_fn(|context| control.poll_arrival(context)).await;
            control.admit(request, None);
        };
        let command = redis::Cmd::incr("a", 5);
        assert_eq!(tokio::join!(command.query_async::<u64>(&mut connection), gate).0.unwrap(), 5);
        assert_eq!((redis.connections(), redis.failure()), (1, None));

        let change = control.take_log().remove(0).changes.remove(0);
        assert_eq!(
            (&*change.entry, &*change.numbers[0].name, change.numbers[0].after),
            ("a", "value", Some(5.0))
        );
        assert!(change.expiry == Expiry::Never || !redis.has_virtual_clock());
    }
}
