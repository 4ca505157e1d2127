//! Faults that take two callers. The stores yield where a real one would wait for its database, so
//! the scenario's schedule decides each race.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ratetwin::Rule::{Agreement, NoFalseRefusal, NoOverAdmission};
use ratetwin::{Async, Call, Charges, Profile, Reply, Setup, Subject, SubjectBuilder};

use super::{broken, end_of_window, sound};
use crate::BuiltIn;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-atomic", "the zoo's asynchronous store, counting in one step").by(|name| {
        store(name, async |client, call| client.add(call, 1).await.into()).profile(skewed()).into()
    }),
    broken("zoo:read-then-write", Agreement, 2, "it reads the count, then writes it")
        .by(|name| store(name, read_then_write).into()),
    broken("zoo:write-then-read", Agreement, 2, "it increments, then reads the count in a second query")
        .by(|name| store(name, write_then_read).into()),
    broken("zoo:check-then-record", NoOverAdmission, 2, "it checks the limit, then records the hit")
        .by(|name| store(name, check_then_record).profile(Profile::new().charges(Charges::Admitted)).into()),
    broken("zoo:racing-first-hits", Agreement, 2, "racing first hits each create a row")
        .by(|name| store(name, create_if_missing).into()),
    broken("zoo:racing-rollover", Agreement, 3, "hits that race into a new window each zero the count")
        .by(|name| store(name, zero_if_ended).into()),
    broken("zoo:lock-per-client", Agreement, 2, "its lock keeps out only the same client's calls")
        .by(|name| store(name, under_own_lock).into()),
    broken(
        "zoo:slower-clock-refused",
        NoFalseRefusal,
        2,
        "a client whose clock is behind another's is refused",
    )
    .by(|name| store(name, refuse_if_behind).profile(skewed()).into()),
    broken(
        "zoo:faster-clock-sweeps",
        Agreement,
        3,
        "a client whose clock is ahead sweeps another's live window",
    )
    .by(|name| store(name, sweep_by_own_clock).profile(skewed()).into()),
    broken(
        "zoo:lost-on-cancel",
        Agreement,
        3,
        "it takes its entry out across an await, so a dropped call loses it",
    )
    .by(|name| Subject::new_async(name, open).hit(take_then_put_back).into()),
    broken("zoo:refund-race", Agreement, 4, "a refund reads the count, then lowers it").by(|name| {
        store(name, async |client, call| client.add(call, 1).await.into()).refund(read_then_refund).into()
    }),
    broken("zoo:version-restarts", Agreement, 5, "a forget restarts the version that guards each write")
        .by(|name| store(name, write_if_unchanged).cost().forget(delete_with_version).into()),
];

#[derive(Default)]
struct Database {
    /// By window's end and key.
    counts: HashMap<(u64, String), i64>,
    /// A time for each key.
    stamps: HashMap<String, u64>,
    /// How often each count has been written.
    versions: HashMap<(u64, String), u64>,
}

struct Client {
    database: Arc<Mutex<Database>>,
    window_ms: u64,
    own_lock: tokio::sync::Mutex<()>,
}

fn skewed() -> Profile {
    Profile::new().skew_ms(1_000)
}

async fn open(setup: &Setup) -> Client {
    Client {
        database: setup.shared(Mutex::default),
        window_ms: setup.window_ms(),
        own_lock: tokio::sync::Mutex::new(()),
    }
}

fn store(
    name: &str,
    hit: impl AsyncFn(&Client, Call<'_>) -> Reply + Send + Sync + 'static,
) -> SubjectBuilder<Async<Client>> {
    Subject::new_async(name, open).hit(hit).clients()
}

impl Client {
    fn row(&self, call: Call<'_>) -> (u64, String) {
        (end_of_window(call.now(), self.window_ms), call.key().into())
    }

    /// One atomic query, before which other calls may run.
    async fn query<T>(&self, query: impl FnOnce(&mut Database) -> T) -> T {
        tokio::task::yield_now().await;
        query(&mut self.database.lock().expect("no query panics"))
    }

    async fn get(&self, call: Call<'_>) -> i64 {
        self.query(|database| database.counts.get(&self.row(call)).copied().unwrap_or(0)).await
    }

    async fn set(&self, call: Call<'_>, count: i64) -> i64 {
        self.query(|database| database.counts.insert(self.row(call), count)).await;
        count
    }

    async fn add(&self, call: Call<'_>, amount: i64) -> i64 {
        self.query(|database| {
            let count = database.counts.entry(self.row(call)).or_default();
            *count += amount;
            *count
        })
        .await
    }
}

async fn read_then_write(client: &Client, call: Call<'_>) -> Reply {
    client.set(call, client.get(call).await + 1).await.into()
}

async fn write_then_read(client: &Client, call: Call<'_>) -> Reply {
    client.add(call, 1).await;
    client.get(call).await.into()
}

async fn check_then_record(client: &Client, call: Call<'_>) -> Reply {
    let has_room = client.get(call).await < call.limit() as i64;
    client.add(call, has_room.into()).await;
    has_room.into()
}

async fn create_if_missing(client: &Client, call: Call<'_>) -> Reply {
    match client.get(call).await {
        0 => client.set(call, 1).await.into(),
        _ => client.add(call, 1).await.into(),
    }
}

async fn zero_if_ended(client: &Client, call: Call<'_>) -> Reply {
    let (end, key) = client.row(call);
    if client.query(|database| *database.stamps.entry(key.clone()).or_insert(end)).await == end {
        return client.add(call, 1).await.into();
    }
    let restart = |database: &mut Database| {
        database.stamps.insert(key.clone(), end);
        database.counts.insert((end, key), 1);
    };
    client.query(restart).await;
    1.into()
}

async fn under_own_lock(client: &Client, call: Call<'_>) -> Reply {
    let _held = client.own_lock.lock().await;
    read_then_write(client, call).await
}

async fn refuse_if_behind(client: &Client, call: Call<'_>) -> Reply {
    let last_seen = client.query(|database| database.stamps.insert(call.key().into(), call.now())).await;
    let count = client.add(call, 1).await;
    (count <= call.limit() as i64 && last_seen <= Some(call.now())).into()
}

async fn sweep_by_own_clock(client: &Client, call: Call<'_>) -> Reply {
    let (end, key) = client.row(call);
    client.query(|database| database.counts.remove(&(end - client.window_ms, key))).await;
    client.add(call, 1).await.into()
}

async fn take_then_put_back(client: &Client, call: Call<'_>) -> i64 {
    let _held = client.own_lock.lock().await;
    let taken = client.query(|database| database.counts.remove(&client.row(call))).await;
    client.set(call, taken.unwrap_or(0) + 1).await
}

async fn read_then_refund(client: &Client, call: Call<'_>) {
    if client.get(call).await > 0 {
        client.add(call, -1).await;
    }
}

async fn write_if_unchanged(client: &Client, call: Call<'_>) -> Reply {
    let row = client.row(call);
    let read = |database: &mut Database| {
        (database.versions.get(&row).copied(), database.counts.get(&row).copied().unwrap_or(0))
    };
    loop {
        let (version, before) = client.query(read).await;
        let count = before + call.cost() as i64;
        let write = |database: &mut Database| {
            let is_unchanged = read(database).0 == version;
            if is_unchanged {
                database.versions.insert(row.clone(), version.unwrap_or(0) + 1);
                database.counts.insert(row.clone(), count);
            }
            is_unchanged
        };
        if client.query(write).await {
            return count.into();
        }
    }
}

async fn delete_with_version(client: &Client, call: Call<'_>) {
    let row = client.row(call);
    client.query(|database| (database.versions.remove(&row), database.counts.remove(&row))).await;
}
