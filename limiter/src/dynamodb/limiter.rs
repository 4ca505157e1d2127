//! The DynamoDB limiter's decisions.

use std::fmt::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::link::{Link, Setback, Written};
use super::recent::{Fact, Facts, LIFETIME_MS, Moment, Recent};
use super::{Add, Count, DynamoDbLimiterBuilder, Failure, ItemKey, SdkTable, Table, TableError};
use crate::window::{self, Step};
use crate::{AsyncLimiter, Checked, Clock, Decision, Error, Policy, Refusal};

/// An [`AsyncLimiter`] that counts in a DynamoDB table, with one conditional update for each window.
///
/// An attempt is counted at most once, and a check has a deadline. When a hot partition throttles a
/// write, the limiter reads the key's counts to tell the flood from its neighbours: the flood is
/// refused, and a neighbour gets the throttle as an error. Counts at their cap are remembered for
/// five seconds, so share one limiter across a process.
pub struct DynamoDbLimiter<T = SdkTable> {
    link: Link<T>,
    clock: Box<dyn Clock>,
    ttl_multiplier: f64,
    recent: Mutex<Recent>,
}

impl DynamoDbLimiter {
    /// Starts on a limiter that counts in the table with this name.
    pub fn builder(table_name: impl Into<String>) -> DynamoDbLimiterBuilder {
        DynamoDbLimiterBuilder::new(table_name.into())
    }
}

impl<T: Table> AsyncLimiter for DynamoDbLimiter<T> {
    async fn check(&self, key: &str, policy: &Policy) -> Result<Decision, Error> {
        self.check_with_quota(key, policy).await.map(Checked::decision)
    }

    async fn check_with_quota(&self, key: &str, policy: &Policy) -> Result<Checked, Error> {
        self.link.check_key(key)?;
        let (steps, start) = {
            let (recent, start) = self.recent();
            let steps: Vec<Step> = window::steps(policy, start.wall_ms)?.collect();
            if let Some(refusal) = recall(recent.facts(key), &steps, start.wall_ms) {
                return Ok(refusal.into());
            }
            (steps, start)
        };

        let deadline = start.monotonic + self.link.deadline;
        let pk = self.link.partition_key(key);
        let mut allowed = Checked::from(Decision::Allowed);
        for (index, &step) in steps.iter().enumerate() {
            let counted = index > 0;
            if counted && Instant::now() >= deadline {
                return Err(self.link.error(Setback::OutOfTime, counted));
            }
            let sk = sort_key(step);
            let add = Add::new(ItemKey::new(&pk, &sk), step.cap, self.expires_at(step, start.wall_ms));
            let decided = match self.link.write(add, deadline).await {
                Ok(Written::Counted(count)) => {
                    allowed = allowed.and(step.quota(count, start.wall_ms));
                    continue;
                }
                Ok(Written::ConditionFailed(count)) => {
                    if count >= step.cap {
                        let (mut recent, now) = self.recent();
                        recent.remember(key, step, Fact::Full(count), now);
                    }
                    Ok(step.refuse(start.wall_ms, step.end))
                }
                Err(Setback::Failed(throttle)) if throttle.failure() == Failure::KeyRangeThrottle => {
                    self.refuse_if_flood(key, &pk, &steps[index..], throttle, deadline).await
                }
                Err(setback) => Err(setback),
            };
            return decided.map(Checked::from).map_err(|setback| self.link.error(setback, counted));
        }
        Ok(allowed)
    }
}

impl<T: Table> DynamoDbLimiter<T> {
    pub(super) fn new(link: Link<T>, clock: Box<dyn Clock>, ttl_multiplier: f64) -> Self {
        Self { link, clock, ttl_multiplier, recent: Mutex::default() }
    }

    /// The live entries, and the time. That is read under the lock, or a thread that had been
    /// overtaken would look like a clock stepping back.
    fn recent(&self) -> (MutexGuard<'_, Recent>, Moment) {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Moment { wall_ms: self.clock.now_ms(), monotonic: Instant::now() };
        recent.expire(now);
        (recent, now)
    }

    fn expires_at(&self, step: Step, now_ms: u64) -> u64 {
        let lifetime = (step.window.length_ms() / 1_000) as f64 * self.ttl_multiplier;
        (now_ms / 1_000).saturating_add(lifetime.ceil() as u64)
    }

    /// Reads `uncounted`, whose first window's write met `throttle`, to see if this key is the flood.
    async fn refuse_if_flood(
        &self,
        key: &str,
        pk: &str,
        uncounted: &[Step],
        throttle: TableError,
        deadline: Instant,
    ) -> Result<Decision, Setback> {
        if let Some(remembered) = self.unreadable(key, uncounted[0]) {
            return Err(Setback::Failed(remembered));
        }
        // Each read has the deadline to itself, so that one that hangs does not hide the others.
        let reads = join_all(uncounted.iter().map(|&step| async move {
            let sk = sort_key(step);
            timeout_at(deadline, self.link.table.read(ItemKey::new(pk, &sk))).await.ok()
        }))
        .await;

        let (mut recent, now) = self.recent();
        let (mut flooded, mut malformed, mut read_throttled) = (None, false, false);
        for (&step, read) in uncounted.iter().zip(reads) {
            match read {
                Some(Ok(Count::Value(count))) if count >= step.cap => {
                    recent.remember(key, step, Fact::Flood(count), now);
                    flooded.get_or_insert(step);
                }
                Some(Ok(Count::Malformed)) => malformed = true,
                Some(Err(error)) if error.failure().is_throttle() => read_throttled = true,
                _ => {}
            }
        }
        if flooded.is_none() && read_throttled {
            recent.remember(key, uncounted[0], Fact::Unreadable(throttle.clone()), now);
        }
        drop(recent);

        let table = &self.link.table_name;
        tracing::debug!(
            table,
            flood = flooded.is_some(),
            read_throttled,
            "a hot partition throttled a write"
        );
        match flooded {
            Some(step) => Ok(refuse_flood(step, now.wall_ms)),
            None if malformed => Err(Setback::Malformed),
            None => Err(Setback::Failed(throttle)),
        }
    }

    fn unreadable(&self, key: &str, step: Step) -> Option<TableError> {
        self.recent().0.facts(key).of(step).find_map(|fact| match fact {
            Fact::Unreadable(throttle) => Some(throttle.clone()),
            _ => None,
        })
    }
}

/// The refusal that remembered counts justify, if any.
fn recall(facts: Facts<'_>, steps: &[Step], now: u64) -> Option<Decision> {
    let is_flooded = |step: &&Step| facts.of(**step).any(|f| matches!(f, Fact::Flood(n) if *n >= step.cap));
    if let Some(&step) = steps.iter().find(is_flooded) {
        return Some(refuse_flood(step, now));
    }
    // Only the smallest window can answer for the table: before any other, some counter would rise.
    let &smallest = steps.first()?;
    let is_full = facts.of(smallest).any(|fact| matches!(fact, Fact::Full(n) if *n >= smallest.cap));
    is_full.then(|| smallest.refuse(now, smallest.end))
}

fn refuse_flood(step: Step, now: u64) -> Decision {
    let wait = Duration::from_millis(LIFETIME_MS);
    Decision::Refused(Refusal::new(step.window, step.cap, now.saturating_add(LIFETIME_MS), wait))
}

fn sort_key(step: Step) -> String {
    let mut sk = String::with_capacity(32);
    sk.push_str(step.window.name());
    write!(sk, "#{}", (step.end - step.window.length_ms()) / 1_000).expect("a string takes any text");
    sk
}

impl<T> fmt::Debug for DynamoDbLimiter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDbLimiter").field("table_name", &self.link.table_name).finish_non_exhaustive()
    }
}
