//! The exhaustive search of a small world.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ratetwin::{Campaign, Rule, Shard, Subject};

use crate::support::{built_in, only_failure, sweep};

fn search() -> Campaign {
    Campaign::new().exhaustive(true).jobs(2)
}

#[test]
fn the_dynamodb_limiters_decisions_pass_the_search() {
    let (shards, histories) = sweep((16, 13_976), (1, 174_962));
    let report = search().shard(Shard::new(1, shards).unwrap()).check(built_in("dynamodb-decisions"));
    report.assert_passed();
    assert_eq!(report.cases(), histories, "the manual gives the whole search's number");
}

#[test]
fn it_finds_the_double_count_of_the_sdks_retries() {
    let report = search().check(built_in("zoo:dynamodb-sdk-retries"));
    assert_eq!((only_failure(&report).rule(), only_failure(&report).calls()), (Rule::AtMostOnce, 1));
}

#[test]
fn shards_share_out_the_histories() {
    let subject = built_in(sweep("correct:async-lock", "dynamodb-store"));
    let whole = search().check(&subject);
    whole.assert_passed();
    let shards = [1, 2, 3].map(|nth| search().shard(Shard::new(nth, 3).unwrap()).check(&subject));
    assert_eq!(shards.iter().map(|shard| shard.cases()).sum::<u64>(), whole.cases());
    assert_eq!(shards.iter().fold(0_u64, |sum, shard| sum.wrapping_add(shard.digest())), whole.digest());
}

/// Three calls that each wait once can finish in 3! orders, and the search must produce them all.
#[test]
fn every_order_of_three_overlapping_calls_comes_up() {
    struct Noting {
        started: Cell<u8>,
        finished: Mutex<Vec<u8>>,
        orders: Arc<Mutex<BTreeSet<Vec<u8>>>>,
    }

    let orders = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = Arc::clone(&orders);
    let open = async move |setup: &ratetwin::Setup| {
        let noting = Noting { started: Cell::new(0), finished: Mutex::default(), orders: Arc::clone(&seen) };
        (noting, Mutex::new(crate::support::Plain::new(setup.window_ms())))
    };
    let subject = Subject::new_async("noting", open).hit(async |(noting, store), call| {
        let nth = noting.started.replace(noting.started.get() + 1);
        tokio::task::yield_now().await;
        let mut finished = noting.finished.lock().unwrap();
        finished.push(nth);
        noting.orders.lock().unwrap().extend((finished.len() == 3).then(|| finished.clone()));
        store.lock().unwrap().hit(call)
    });
    search().check(subject).assert_passed();
    assert_eq!(orders.lock().unwrap().len(), 6, "{orders:?}");
}
