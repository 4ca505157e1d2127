//! Floods one key at 5,000 attempts a second beside an innocent neighbour on the same partition.
//!
//! The production limiter talks to the mock through the real SDK, on virtual time. No fault is
//! scripted: the throttles come from the partition's budget alone.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ratetwin_limiter::dynamodb::{Add, Added, Count, DynamoDbLimiter, ItemKey, SdkTable, Table, TableError};
use ratetwin_limiter::{AsyncLimiter, Clock, Decision, Policy, Window};
use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile};
use ratetwin_mock::{Partitions, Settings};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const KEYS: [&str; 2] = ["flood", "neighbour"];
const SECONDS: u64 = 12;
const FLOOD_EACH_MS: usize = 5;
const NEIGHBOUR_EVERY_MS: u64 = 20;
/// The start of a day, so that no window ends during the flood.
const START_MS: u64 = 1_800_057_600_000;

/// The limiter refuses a full minute from memory. A full day behind an open minute costs two
/// writes an attempt, until the partition throttles.
const MINUTE_FILLS: Policy = Policy::new().with(Window::PerMin, 700);
const DAY_FILLS: Policy = Policy::new().with(Window::PerMin, 100_000).with(Window::PerDay, 700);

#[derive(Clone, Copy, Debug, Default)]
struct Outcome {
    allowed: u64,
    refused: u64,
    failed: u64,
    requests: u64,
}

struct VirtualClock(Instant);

impl Clock for VirtualClock {
    fn now_ms(&self) -> u64 {
        START_MS + self.0.elapsed().as_millis() as u64
    }
}

/// Counts each key's requests on their way to the SDK.
struct Metered {
    table: SdkTable,
    requests: [AtomicU64; 2],
}

impl Metered {
    fn note(&self, item: ItemKey<'_>) {
        self.requests[usize::from(item.pk().ends_with(KEYS[1]))].fetch_add(1, Ordering::Relaxed);
    }
}

impl Table for Metered {
    async fn add(&self, add: Add<'_>) -> Result<Added, TableError> {
        self.note(add.item());
        self.table.add(add).await
    }

    async fn read(&self, item: ItemKey<'_>) -> Result<Count, TableError> {
        self.note(item);
        self.table.read(item).await
    }
}

/// What became of the flood's attempts, and of the neighbour's.
async fn flood(policy: Policy) -> Result<[Outcome; 2], Box<dyn Error>> {
    let mut settings = Settings::default();
    settings.partitions = Some(Partitions::new(1, 1_000, 3_000));
    let mock = DynamoDb::with_faults(FaultsFile::default().settings(settings));
    mock.set_wall_clock(START_MS);
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt"))?;

    let began = Instant::now();
    let table =
        Arc::new(Metered { table: SdkTable::new(mock.client(), "limits"), requests: Default::default() });
    let limiter =
        Arc::new(DynamoDbLimiter::builder("limits").clock(VirtualClock(began)).build_on(Arc::clone(&table))?);

    let mut attempts = JoinSet::new();
    for ms in 0..SECONDS * 1_000 {
        sleep_until(began + Duration::from_millis(ms)).await;
        for caller in std::iter::repeat_n(0, FLOOD_EACH_MS).chain((ms % NEIGHBOUR_EVERY_MS == 0).then_some(1))
        {
            let limiter = Arc::clone(&limiter);
            attempts.spawn(async move { (caller, Box::pin(limiter.check(KEYS[caller], &policy)).await) });
        }
    }

    let mut outcomes = [Outcome::default(); 2];
    for (caller, decision) in attempts.join_all().await {
        let outcome = &mut outcomes[caller];
        match decision {
            Ok(Decision::Allowed) => outcome.allowed += 1,
            Ok(Decision::Refused(_)) => outcome.refused += 1,
            Err(_) => outcome.failed += 1,
        }
        outcome.requests = table.requests[caller].load(Ordering::Relaxed);
    }
    Ok(outcomes)
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("{SECONDS} virtual seconds on one partition of 1,000 writes and 3,000 reads a second");
    for policy in [MINUTE_FILLS, DAY_FILLS] {
        let caps: Vec<String> = policy.caps().map(|(window, cap)| format!("{window} {cap}")).collect();
        println!("\n{:<28}attempts  allowed  refused  failed  requests", caps.join(", "));
        for (key, Outcome { allowed, refused, failed, requests }) in
            KEYS.into_iter().zip(flood(policy).await?)
        {
            let attempts = allowed + refused + failed;
            println!("  {key:<26}{attempts:>8}{allowed:>9}{refused:>9}{failed:>8}{requests:>10}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_full_minute_is_refused_from_memory_and_the_neighbour_notices_nothing() {
    let [flood, neighbour] = flood(MINUTE_FILLS).await.unwrap();
    assert_eq!((flood.allowed, flood.refused, flood.failed), (700, 59_300, 0));
    assert!(flood.requests < 720, "{flood:?}");
    assert_eq!(
        (neighbour.allowed, neighbour.refused, neighbour.failed, neighbour.requests),
        (600, 0, 0, 600)
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_that_heats_its_partition_is_refused_and_its_neighbour_never_is() {
    let [flood, neighbour] = flood(DAY_FILLS).await.unwrap();
    assert_eq!((flood.allowed, flood.allowed + flood.refused + flood.failed), (700, 60_000));
    assert!(flood.refused > 54_000 && flood.requests < 15_000, "{flood:?}");
    assert_eq!((neighbour.refused, neighbour.allowed + neighbour.failed), (0, 600));
    assert!(
        (1..60).contains(&neighbour.failed),
        "the neighbour meets the throttle, but briefly: {neighbour:?}"
    );
}
