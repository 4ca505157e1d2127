//! The fast path: a map of counters that logs just what the wire engine would.

use std::fmt;
use std::sync::Arc;

use dynoxide::types::number_size;

use super::ledger::{Ledger, expiry_of};
use super::{names, units};
use crate::backend::{Backend, Broken};
use crate::engine::{Description, Effect, Engine};
use crate::{Access, Change, Control, Fault, Malformation, Moment, Number, Outcome, Settings};

const MAX_HASH_KEY_BYTES: usize = 2048;
const MAX_RANGE_KEY_BYTES: usize = 1024;

/// A table with the string keys `pk` and `sk`, a number `count` and the TTL `expiresAt`, reached
/// without the wire. Faults, partitions and the log are those of [`DynamoDb`](super::DynamoDb).
/// Clones share the table.
#[derive(Clone)]
pub struct Counters {
    backend: Backend<CounterMap>,
}

/// What an item's `count` holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Stored {
    /// A non-negative integer.
    Count(u64),
    /// A negative number or a fraction, after [`Fault::Malformed`].
    BadNumber(f64),
    /// A string, after [`Fault::Malformed`].
    Text,
}

/// What came of [`Counters::add`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Added {
    /// It added 1, which made this.
    Yes(Stored),
    /// Its condition failed on this. Only a forced failure can find no item.
    No(Option<Stored>),
}

/// Why a request to [`Counters`] failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CountersError {
    /// The reply was a throttle, a server error or a missing table.
    #[error("{0}")]
    Fault(Fault),
    /// The transport gave up waiting.
    #[error("the request timed out")]
    TimedOut,
    /// The connection dropped.
    #[error("the connection dropped")]
    Dropped,
    /// DynamoDB would answer with a `ValidationException`.
    #[error("pk must have 1 to {MAX_HASH_KEY_BYTES} bytes, and sk 1 to {MAX_RANGE_KEY_BYTES}")]
    InvalidKey,
}

impl Counters {
    /// An empty table whose requests wait for [`Control`].
    pub fn gated() -> Self {
        Self { backend: Backend::new(CounterMap { ledger: Ledger::new(), partitioned: false }) }
    }

    /// The gate and the clocks.
    pub fn control(&self) -> Arc<dyn Control> {
        Arc::new(self.backend.clone())
    }

    /// An `UpdateItem` that adds 1 to `count` if it is absent or below `cap`. The first write sets
    /// `expiresAt`, in seconds.
    pub async fn add(&self, pk: &str, sk: &str, cap: u64, expires_at: u64) -> Result<Added, CountersError> {
        self.send(pk, sk, Action::Add { cap, expires_at }).await
    }

    /// A `GetItem` of `count`.
    pub async fn read(&self, pk: &str, sk: &str, consistent: bool) -> Result<Option<Stored>, CountersError> {
        Ok(match self.send(pk, sk, Action::Read { consistent }).await? {
            Added::Yes(stored) => Some(stored),
            Added::No(stored) => stored,
        })
    }

    async fn send(&self, pk: &str, sk: &str, action: Action) -> Result<Added, CountersError> {
        let entry = names::entry(None, pk, Some(sk));
        let request = Request { entry, pk_bytes: pk.len(), sk_bytes: sk.len(), action };
        self.backend.send(request).await.map_err(|broken| match broken {
            Broken::TimedOut => CountersError::TimedOut,
            Broken::Dropped => CountersError::Dropped,
        })?
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").finish_non_exhaustive()
    }
}

impl Stored {
    fn spoilt(how: Malformation) -> Self {
        how.number().map_or(Self::Text, Self::BadNumber)
    }

    fn number(self) -> Option<f64> {
        match self {
            Self::Count(count) => Some(count as f64),
            Self::BadNumber(number) => Some(number),
            Self::Text => None,
        }
    }

    fn plus_one_if_below(self, cap: u64) -> Option<Self> {
        match self {
            Self::Count(count) if count < cap => Some(Self::Count(count + 1)),
            Self::BadNumber(-1.0) => Some(Self::Count(0)),
            Self::BadNumber(number) if number < cap as f64 => Some(Self::BadNumber(number + 1.0)),
            _ => None,
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::Count(count) => number_size(&count.to_string()),
            Self::BadNumber(number) => number_size(&number.to_string()),
            Self::Text => Malformation::TEXT.len(),
        }
    }
}

#[derive(Clone, Copy)]
enum Action {
    Add { cap: u64, expires_at: u64 },
    Read { consistent: bool },
}

struct Request {
    /// The name begins with `pk`.
    entry: Arc<str>,
    pk_bytes: usize,
    sk_bytes: usize,
    action: Action,
}

impl Request {
    fn has_valid_key(&self) -> bool {
        (1..=MAX_HASH_KEY_BYTES).contains(&self.pk_bytes)
            && (1..=MAX_RANGE_KEY_BYTES).contains(&self.sk_bytes)
    }

    /// The item's size, or 0 where it is certainly within the first unit.
    fn billed_bytes(&self, item: Option<Counter>) -> usize {
        const TWO_LONGEST_NUMBERS: usize = 42;
        let fixed =
            "pk".len() + self.pk_bytes + "sk".len() + self.sk_bytes + "count".len() + "expiresAt".len();
        item.filter(|_| fixed + TWO_LONGEST_NUMBERS > units::WRITE_UNIT_BYTES)
            .map_or(0, |item| fixed + item.count.bytes() + number_size(&item.expires_at.to_string()))
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Counter {
    count: Stored,
    expires_at: u64,
}

fn is_spoilt(item: Option<Counter>) -> bool {
    item.is_some_and(|item| !matches!(item.count, Stored::Count(_)))
}

struct CounterMap {
    ledger: Ledger<Counter>,
    partitioned: bool,
}

impl CounterMap {
    fn store(&mut self, entry: &Arc<str>, item: Counter, now: Moment) {
        self.ledger.write(entry, Some(item), expiry_of(item.expires_at), now);
    }
}

fn change(entry: &Arc<str>, before: Option<Counter>, after: Counter) -> Change {
    let count = Number {
        name: "count".into(),
        before: before.and_then(|item| item.count.number()),
        after: after.count.number(),
    };
    let ttl = Some(after.expires_at as f64);
    let expires_at = Number { name: "expiresAt".into(), before: before.and(ttl), after: ttl };
    Change { entry: Arc::clone(entry), numbers: vec![count, expires_at], expiry: expiry_of(after.expires_at) }
}

impl Engine for CounterMap {
    type Request = Request;
    /// A read answers `Added::No`, as it adds nothing.
    type Reply = Result<Added, CountersError>;

    fn describe(&self, request: &Request) -> Option<Description> {
        let (operation, access) = match request.action {
            Action::Add { .. } => ("UpdateItem", Access::Write),
            Action::Read { .. } => ("GetItem", Access::Read),
        };
        Some(Description {
            operation: operation.into(),
            access,
            entries: vec![Arc::clone(&request.entry)],
            partition_key: self
                .partitioned
                .then(|| names::partition(None, &request.entry[..request.pk_bytes])),
        })
    }

    fn can_meet(&self, request: &Request, fault: &Fault) -> bool {
        match fault {
            Fault::ConditionFails => matches!(request.action, Action::Add { .. }) && request.has_valid_key(),
            Fault::Malformed(_) => {
                self.ledger.get(&request.entry).is_some_and(|item| item.count != Stored::Text)
            }
            Fault::FlushScripts | Fault::TransactionThrottled { .. } => false,
            _ => true,
        }
    }

    fn advance(&mut self, now: Moment) {
        self.ledger.advance(now, |_, _| {});
    }

    fn execute(&mut self, request: &Request, now: Moment, fault: Option<&Fault>) -> Effect<Self::Reply> {
        let mut before = self.ledger.get(&request.entry).copied();
        if let (Some(&Fault::Malformed(how)), Some(item)) = (fault, &mut before)
            && item.count != Stored::spoilt(how)
        {
            item.count = Stored::spoilt(how);
            self.store(&request.entry, *item, now);
        }
        let mut effect = Effect {
            reply: Err(CountersError::InvalidKey),
            outcome: Outcome::Rejected,
            changes: Vec::new(),
            met_malformed: is_spoilt(before),
            stale: false,
            half_units: 0,
        };
        if !request.has_valid_key() {
            return effect;
        }
        match request.action {
            Action::Read { consistent } => {
                let stale = if consistent { None } else { self.ledger.stale(&request.entry) };
                let seen = stale.map_or(before, Option::<&Counter>::copied);
                effect.reply = Ok(Added::No(seen.map(|item| item.count)));
                effect.outcome = Outcome::Done;
                effect.met_malformed |= is_spoilt(seen);
                effect.stale = stale.is_some();
                effect.half_units = units::read(request.billed_bytes(seen), consistent);
            }
            Action::Add { cap, expires_at } => {
                let after = match before {
                    _ if matches!(fault, Some(Fault::ConditionFails)) => None,
                    Some(item) => item.count.plus_one_if_below(cap).map(|count| Counter { count, ..item }),
                    None => Some(Counter { count: Stored::Count(1), expires_at }),
                };
                effect.half_units = units::write(request.billed_bytes(before), request.billed_bytes(after));
                if let Some(after) = after {
                    self.store(&request.entry, after, now);
                    effect.changes = vec![change(&request.entry, before, after)];
                    (effect.reply, effect.outcome) = (Ok(Added::Yes(after.count)), Outcome::Done);
                } else {
                    effect.reply = Ok(Added::No(before.map(|item| item.count)));
                    effect.outcome = Outcome::ConditionFailed;
                }
            }
        }
        effect
    }

    fn error_reply(&mut self, _: &Request, fault: &Fault) -> Self::Reply {
        Err(CountersError::Fault(fault.clone()))
    }

    fn restart(&mut self, settings: Settings, _: Moment) {
        self.ledger.restart(settings);
        self.partitioned = settings.partitions.is_some();
    }
}
