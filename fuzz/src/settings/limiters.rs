//! The limiters, under the policy that the `cap` lines give.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use ratetwin_limiter::dynamodb::DynamoDbLimiter;
use ratetwin_limiter::{Checked, ErrorKind, Failsafe, ManualClock, MemoryLimiter, Outcome, Policy, Window};

use super::{ATTEMPTS, Settings, TABLE, assert_discreet, assert_fails, built, dynamodb_with_table, items};

const SECONDS: [(&str, u64); 6] = [
    ("perMin", 60),
    ("per10Min", 600),
    ("perHour", 3_600),
    ("perDay", 86_400),
    ("perWeek", 604_800),
    ("perMonth", 2_592_000),
];

/// A valid policy, and what one key has spent of it.
struct Budget {
    policy: Policy,
    now: u64,
    /// Smallest first.
    windows: Vec<Spent>,
}

struct Spent {
    name: &'static str,
    seconds: u64,
    end: Option<u64>,
    cap: u64,
    count: u64,
}

impl Budget {
    fn of(settings: &Settings) -> Option<Self> {
        let caps = settings.caps();
        let by_name = BTreeMap::from_iter(caps.iter().copied());
        let windows = Vec::from_iter(SECONDS.into_iter().filter_map(|(name, seconds)| {
            let cap = by_name.get(name).copied().filter(|&cap| cap > 0)?;
            Some(Spent { name, seconds, end: settings.end_of(seconds * 1_000), cap, count: 0 })
        }));
        let is_valid = !caps.is_empty() && windows.len() == caps.len();
        Some(Self { policy: built(Policy::from_caps(caps), is_valid)?, now: settings.now(), windows })
    }

    fn ends_fit(&self) -> bool {
        self.windows.iter().all(|window| window.end.is_some())
    }

    /// Counts an attempt in each window up to the first that is full, and gives that one's place.
    fn spend(&mut self) -> Option<usize> {
        let full = self.windows.iter().position(|window| window.count == window.cap);
        self.windows.iter_mut().take(full.unwrap_or(usize::MAX)).for_each(|window| window.count += 1);
        full
    }

    /// Judges the key's next attempt, on a limiter that fails open.
    #[track_caller]
    fn judge(&mut self, outcome: Outcome<Checked>, failure: Option<ErrorKind>) {
        let is_allowed = outcome.is_allowed();
        let checked = match (outcome, failure) {
            (Outcome::Answered(checked), None) => checked,
            (Outcome::FailedOpen(error) | Outcome::FailedClosed(error), Some(kind)) => {
                assert_eq!(is_allowed, kind != ErrorKind::KeyTooLong);
                return assert_fails::<()>(Err(error), kind);
            }
            (outcome, _) => panic!("{outcome:?}, where the failure is to be {failure:?}"),
        };
        let full = self.spend();
        assert_eq!(is_allowed, full.is_none(), "{checked:?}");
        let quota = checked.quota().expect("the policy caps a window");
        let named = |window: Window| self.windows.iter().find(|spent| spent.name == window.to_string());
        let told = named(quota.window()).expect("the window is capped");
        let nearness = |window: &Spent| (window.cap - window.count, Reverse(window.end));
        match full {
            Some(full) => assert_eq!(told.name, self.windows[full].name),
            None => assert_eq!(Some(nearness(told)), self.windows.iter().map(nearness).min()),
        }
        assert_eq!((quota.remaining(), Some(quota.reset_at())), (told.cap - told.count, told.end));
        assert_eq!(quota.reset_after(), Duration::from_millis(quota.reset_at() - self.now));
    }

    fn counted(&self) -> impl Iterator<Item = &Spent> {
        self.windows.iter().filter(|window| window.count > 0)
    }
}

pub(super) fn memory(settings: &Settings) {
    let Some(mut budget) = Budget::of(settings) else { return };
    let key = settings.key();
    assert!(Failsafe::closed(MemoryLimiter::default()).check(&key, &budget.policy).is_allowed());

    let limiter = MemoryLimiter::with_clock(ManualClock::new(budget.now)).with_ceiling(settings.ceiling());
    let Some(limiter) = built(limiter, settings.ceiling() >= 8_192) else { return };
    // Under a lower ceiling, six windows may have no room for a long key. The scenario targets judge that.
    if settings.ceiling() < 1 << 16 {
        return;
    }
    let (guarded, failure) =
        (Failsafe::open(limiter), (!budget.ends_fit()).then_some(ErrorKind::TimeOutOfRange));
    for _ in 0..ATTEMPTS {
        budget.judge(guarded.check_with_quota(&key, &budget.policy), failure);
    }
    assert_discreet(&guarded);
    assert_eq!(guarded.limiter().size(), budget.counted().count() as u64);
}

pub(super) async fn dynamodb(settings: &Settings<'_>) {
    let Some(mut budget) = Budget::of(settings) else { return };
    let (mock, multiplier) = (dynamodb_with_table(), settings.get("ttl_multiplier").unwrap_or(2.0));
    let builder = DynamoDbLimiter::builder(settings.table())
        .client(mock.client())
        .region(settings.region())
        .prefix(settings.prefix())
        .deadline(settings.timeout())
        .ttl_multiplier(multiplier)
        // After the SDK's own retries any failure may have counted, which `assert_fails` does not allow.
        .sdk_retries(settings.get("sdk_retries") == Some(true) && settings.table() == TABLE)
        .clock(ManualClock::new(budget.now));
    assert_discreet(&builder);
    let is_valid = settings.suit_dynamodb() && (1.0..f64::INFINITY).contains(&multiplier);
    let Some(limiter) = built(builder.build(), is_valid) else { return };
    let (guarded, failure) = (Failsafe::open(limiter), settings.dynamodb_failure(budget.ends_fit()));
    for _ in 0..ATTEMPTS {
        budget.judge(guarded.check_with_quota_async(&settings.key(), &budget.policy).await, failure);
    }
    assert_discreet(&guarded);

    let expiry = |window: &Spent| {
        (budget.now / 1_000).saturating_add((window.seconds as f64 * multiplier).ceil() as u64)
    };
    let expected = Vec::from_iter(budget.counted().map(|window| (settings.partition_key(), expiry(window))));
    let mut held = items(&mock);
    held.sort();
    assert_eq!(held, expected);
}
