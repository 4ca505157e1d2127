//! `Counters` and the SDK on the wire engine give the same answers and the same log.

use std::collections::{BTreeMap, HashMap};
use std::task::Poll;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::types::AttributeValue;
use fastrand::Rng;
use ratetwin_mock::dynamodb::{Added, Counters, CountersError, DynamoDb, Stored};
use ratetwin_mock::{
    Access, Control, Exception, Exchange, Fault, Malformation, Moment, Outcome, Partitions, Reason, Settings,
    Status,
};

use crate::support::{Call, add, code, get, idle, pick, set_up};

const LAST_DAY_OF_9999_MS: u64 = 253_402_214_400_000;

#[derive(Clone)]
struct Request {
    pk: String,
    sk: String,
    /// The cap and the TTL of an add. A read has none.
    add: Option<(u64, u64)>,
    consistent: bool,
}

/// A read's answer is put as `Added::No`, and an error as its code.
type Answer = Result<Added, String>;

async fn on_counters(counters: Counters, Request { pk, sk, add, consistent }: Request) -> Answer {
    let answer = match add {
        Some((cap, ttl)) => counters.add(&pk, &sk, cap, ttl).await,
        None => counters.read(&pk, &sk, consistent).await.map(Added::No),
    };
    answer.map_err(|error| {
        match error {
            CountersError::Fault(Fault::Throttle { exception, .. }) => exception.name(),
            CountersError::Fault(Fault::MissingTable) => "ResourceNotFoundException",
            CountersError::Fault(Fault::ServerError { status: Status::Internal, .. }) => {
                "InternalServerError"
            }
            CountersError::Fault(Fault::ServerError { .. }) => "ServiceUnavailable",
            CountersError::InvalidKey => "ValidationException",
            CountersError::TimedOut => "timed out",
            CountersError::Dropped => "dropped",
            other => panic!("unexpected {other}"),
        }
        .to_owned()
    })
}

fn stored(item: Option<&HashMap<String, AttributeValue>>) -> Option<Stored> {
    Some(match &item?["count"] {
        AttributeValue::N(text) => {
            text.parse().map_or_else(|_| Stored::BadNumber(text.parse().unwrap()), Stored::Count)
        }
        _ => Stored::Text,
    })
}

async fn on_sdk(client: Client, request: Request) -> Answer {
    let Some((cap, ttl)) = request.add else {
        let output = get(&client, &request.pk, &request.sk, request.consistent).send().await.map_err(code)?;
        return Ok(Added::No(stored(output.item())));
    };
    match add(&client, &request.pk, &request.sk, cap, ttl).send().await {
        Ok(output) => Ok(Added::Yes(stored(output.attributes()).unwrap())),
        Err(error) => match error.as_service_error() {
            Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                Ok(Added::No(stored(failed.item())))
            }
            _ => Err(code(error)),
        },
    }
}

fn span_ms(rng: &mut Rng) -> u64 {
    pick(rng, &[0, 1, 2, 99, 100, 101, 999, 1000, 2500])
}

fn fault(rng: &mut Rng) -> Fault {
    let (ms, applied) = (span_ms(rng), rng.bool());
    match rng.u8(..14) {
        0 => Fault::Dropped { applied },
        1 => Fault::ServerError { status: pick(rng, &[Status::Internal, Status::Unavailable]), applied },
        2 => Fault::Timeout { ms, applied },
        3 => Fault::LandsLate { ms },
        4 => Fault::SlowRequest { ms },
        5 => Fault::SlowReply { ms },
        6 => Fault::Throttle {
            exception: pick(rng, Exception::ALL),
            reasons: Reason::all().filter(|_| rng.u8(..10) == 0).collect(),
        },
        7 => Fault::ConditionFails,
        8 => Fault::MissingTable,
        9 => Fault::FlushScripts,
        _ => {
            Fault::Malformed(pick(rng, &[Malformation::Text, Malformation::Negative, Malformation::Fraction]))
        }
    }
}

fn key(rng: &mut Rng) -> (String, String) {
    let mut text = |limit: usize| match rng.u8(..20) {
        0 => "x".repeat(pick(rng, &[0, limit, limit + 1])),
        // Around the size at which an item costs a second unit.
        1..=3 => "x".repeat(rng.usize(990..1005)),
        _ => pick(rng, &["a", "b", "a | b", "é]", "\0", "\"\\"]).to_owned(),
    };
    (text(2048), text(1024))
}

/// Plays the case that `seed` stands for, and gives each call's answer and the log.
fn play<F: Future<Output = Answer> + 'static>(
    seed: u64,
    control: &dyn Control,
    call: impl Fn(Request) -> F,
) -> (BTreeMap<usize, Answer>, Vec<Exchange>) {
    let rng = &mut Rng::with_seed(seed);
    let mut settings = Settings::default();
    settings.stale_ms = rng.bool().then(|| span_ms(rng));
    settings.delete_after_ms = rng.bool().then(|| span_ms(rng));
    settings.partitions = rng.bool().then(|| Partitions::new(rng.u32(1..3), rng.u32(1..9), rng.u32(1..4)));
    let mut now = Moment { elapsed_ms: 0, wall_ms: pick(rng, &[0, 1_800_000_000_000, LAST_DAY_OF_9999_MS]) };
    control.restart(settings, now);
    let keys: Vec<_> = (0..rng.usize(1..4)).map(|_| key(rng)).collect();
    let (mut calls, mut waiting, mut answers) = (Vec::new(), Vec::new(), BTreeMap::new());
    for _ in 0..120 {
        match rng.u8(..20) {
            0..=7 => {
                let (pk, sk) = pick(rng, &keys);
                let add = (rng.u8(..3) > 0).then(|| (rng.u64(..9), now.wall_ms / 1000 + rng.u64(..4)));
                let started = Call::start(call(Request { pk, sk, add, consistent: rng.bool() }));
                let Poll::Ready((id, access)) = control.poll_arrival(&mut idle()) else {
                    panic!("the request did not reach the gate in its caller's first poll");
                };
                assert_eq!(access == Access::Write, add.is_some());
                calls.push((id, started));
                waiting.push(id);
            }
            8..=16 if !waiting.is_empty() => {
                let id = waiting.swap_remove(rng.usize(..waiting.len()));
                match rng.u8(..30) {
                    0 => control.discard(id),
                    roll => control.admit(id, (roll < 10).then(|| fault(rng)).as_ref()),
                }
            }
            17 if !calls.is_empty() && rng.bool() => drop(calls.swap_remove(rng.usize(..calls.len()))),
            _ => {
                let ms = span_ms(rng);
                now.elapsed_ms += ms;
                now.wall_ms = (now.wall_ms + ms).saturating_sub(if rng.u8(..10) == 0 { 3000 } else { 0 });
                control.set_time(now);
            }
        }
        calls.retain_mut(|(id, call)| call.answer().map(|answer| answers.insert(*id, answer)).is_none());
    }
    (answers, control.take_log())
}

#[test]
fn counters_and_the_wire_agree_under_faults() {
    let (mock, counters) = (DynamoDb::gated(), Counters::gated());
    let client = set_up(&mock);
    let mut reached: BTreeMap<&str, u64> = BTreeMap::new();
    let seeds = if std::env::var_os("LONG_SWEEPS").is_some() { 400 } else { 64 };
    for seed in 0..seeds {
        let (fast_answers, fast_log) =
            play(seed, &*counters.control(), |call| on_counters(counters.clone(), call));
        let (answers, log) = play(seed, &*mock.control(), |call| on_sdk(client.clone(), call));
        assert_eq!(fast_log.len(), log.len(), "seed {seed}");
        for (id, (fast, wire)) in fast_log.iter().zip(&log).enumerate() {
            assert_eq!((fast, fast_answers.get(&id)), (wire, answers.get(&id)), "seed {seed}, request {id}");
            let creates = |exchange: &Exchange| {
                exchange.changes.iter().any(|change| change.numbers[1].before.is_none())
            };
            let deleted = creates(wire)
                && log[..id].iter().any(|other| other.entries == wire.entries && creates(other));
            for (name, met) in [
                ("stale", wire.stale),
                ("hot partition", wire.hot_partition),
                ("malformed", wire.met_malformed),
                ("condition failed", wire.outcome == Outcome::ConditionFailed),
                ("rejected", wire.outcome == Outcome::Rejected),
                ("delayed", wire.applied.is_some_and(|applied| Some(applied.at) != wire.answered)),
                ("deleted by TTL", deleted),
            ] {
                *reached.entry(name).or_default() += u64::from(met);
            }
        }
    }
    assert!(reached.values().all(|&count| count >= seeds / 8), "{reached:?}");
}
