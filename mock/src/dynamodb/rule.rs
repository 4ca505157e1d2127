//! Rules that say which requests meet which faults.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::arn;
use super::wire::{ITEM_OPERATIONS, is_transaction};
use crate::{Access, Exchange, Fault};

/// A fault, and the requests that meet it: every one that can, until the rule is narrowed.
///
/// Rules are tried in order, and the first that fires decides. Those after it do not see the request.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    fault: Fault,
    access: Option<Access>,
    #[serde(default, deserialize_with = "operation")]
    operation: Option<String>,
    table: Option<String>,
    key_contains: Option<String>,
    from_ms: Option<u64>,
    until_ms: Option<u64>,
    skip: Option<u64>,
    count: Option<u64>,
    #[serde(default, deserialize_with = "probability")]
    probability: Option<f64>,
}

fn check_operation(name: &str) -> Result<(), String> {
    let known = ITEM_OPERATIONS.map(|(operation, _)| operation);
    if known.contains(&name) {
        return Ok(());
    }
    Err(format!("unknown operation {name:?}, expected one of {}", known.join(", ")))
}

fn check_probability(probability: f64) -> Result<(), String> {
    if (0.0..=1.0).contains(&probability) {
        return Ok(());
    }
    Err(format!("probability {probability} is not between 0 and 1"))
}

fn operation<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let name = Option::<String>::deserialize(input)?;
    name.as_deref().map_or(Ok(()), check_operation).map_err(D::Error::custom)?;
    Ok(name)
}

fn probability<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    // A null could as well mean never as always.
    let probability = Option::deserialize(input)?.ok_or_else(|| {
        D::Error::custom("null is not allowed; give a number from 0 to 1, or leave the field out")
    })?;
    check_probability(probability).map_err(D::Error::custom)?;
    Ok(Some(probability))
}

impl Rule {
    /// Every request that can meet `fault` does.
    pub fn new(fault: Fault) -> Self {
        Self {
            fault,
            access: None,
            operation: None,
            table: None,
            key_contains: None,
            from_ms: None,
            until_ms: None,
            skip: None,
            count: None,
            probability: None,
        }
    }

    /// Only reads, or only writes.
    #[must_use]
    pub fn access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }

    /// Only this operation, such as `UpdateItem`.
    ///
    /// # Panics
    ///
    /// If it is not an operation on items.
    #[must_use]
    pub fn operation(self, name: &str) -> Self {
        check_operation(name).unwrap_or_else(|cause| panic!("{cause}"));
        Self { operation: Some(name.to_owned()), ..self }
    }

    /// Only requests on this table, whether it or they give its name or its ARN.
    #[must_use]
    pub fn table(self, name: &str) -> Self {
        Self { table: Some(name.to_owned()), ..self }
    }

    /// Only requests that address an item, or query a partition, with this text in a key value.
    #[must_use]
    pub fn key_contains(self, text: &str) -> Self {
        Self { key_contains: Some(text.to_owned()), ..self }
    }

    /// Only from this many milliseconds after the mock started.
    #[must_use]
    pub fn from_ms(self, elapsed_ms: u64) -> Self {
        Self { from_ms: Some(elapsed_ms), ..self }
    }

    /// Only before this many milliseconds after the mock started.
    #[must_use]
    pub fn until_ms(self, elapsed_ms: u64) -> Self {
        Self { until_ms: Some(elapsed_ms), ..self }
    }

    /// Lets this many matching requests by first.
    #[must_use]
    pub fn skip(self, requests: u64) -> Self {
        Self { skip: Some(requests), ..self }
    }

    /// Fires this many times at most.
    #[must_use]
    pub fn count(self, times: u64) -> Self {
        Self { count: Some(times), ..self }
    }

    /// Fires on each matching request with this chance, drawn from the mock's seed.
    ///
    /// # Panics
    ///
    /// If it is not between 0 and 1.
    #[must_use]
    pub fn probability(self, probability: f64) -> Self {
        check_probability(probability).unwrap_or_else(|cause| panic!("{cause}"));
        Self { probability: Some(probability), ..self }
    }

    /// Why the rule could never fire, if it could not.
    pub(super) fn contradiction(&self) -> Option<&'static str> {
        let implied = ITEM_OPERATIONS.iter().find(|(name, _)| Some(*name) == self.operation.as_deref());
        let implied = implied.map(|&(_, access)| access);
        if self.until_ms.is_some_and(|until_ms| until_ms <= self.from_ms.unwrap_or(0)) {
            Some("until_ms is not after from_ms")
        } else if self.access.zip(implied).is_some_and(|(access, implied)| access != implied) {
            Some("its operation does not have its access")
        } else if self.fault == Fault::ConditionFails && self.access.or(implied) == Some(Access::Read) {
            Some("a read has no condition to fail")
        } else if matches!(self.fault, Fault::TransactionThrottled { .. })
            && self.operation.as_deref().is_some_and(|operation| !is_transaction(operation))
        {
            Some("its operation is not a transaction")
        } else if self.fault == Fault::FlushScripts {
            Some("flush_scripts is a fault of Redis")
        } else {
            None
        }
    }

    fn matches(&self, exchange: &Exchange, scope: &Scope) -> bool {
        let at_ms = exchange.sent.elapsed_ms;
        self.access.is_none_or(|access| access == exchange.access)
            && self.operation.as_ref().is_none_or(|operation| *operation == exchange.operation)
            && self
                .table
                .as_ref()
                .is_none_or(|table| scope.tables.iter().any(|name| name == arn::table_name(table)))
            && self
                .key_contains
                .as_ref()
                .is_none_or(|text| scope.key_values.iter().any(|key| key.contains(text)))
            && self.from_ms.is_none_or(|from_ms| from_ms <= at_ms)
            && self.until_ms.is_none_or(|until_ms| at_ms < until_ms)
    }

    /// Counts a matching request against `skip` and `count`.
    fn fires(&mut self, dice: &mut fastrand::Rng) -> bool {
        if let Some(skip @ 1..) = &mut self.skip {
            *skip -= 1;
            return false;
        }
        if self.count == Some(0) || self.probability.is_some_and(|chance| dice.f64() >= chance) {
            return false;
        }
        self.count = self.count.map(|count| count - 1);
        true
    }
}

/// The tables and the key values that a request names.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) tables: Vec<String>,
    pub(super) key_values: Vec<String>,
}

/// The rules in force.
pub(super) struct Script {
    rules: Vec<Rule>,
    dice: fastrand::Rng,
}

impl Script {
    pub(super) fn new(seed: u64) -> Self {
        Self { rules: Vec::new(), dice: fastrand::Rng::with_seed(seed) }
    }

    pub(super) fn add(&mut self, rule: Rule) {
        self.rules.push(rule);
    }

    pub(super) fn clear(&mut self) {
        self.rules.clear();
    }

    pub(super) fn fault_for(
        &mut self,
        exchange: &Exchange,
        scope: &Scope,
        can_meet: &dyn Fn(&Fault) -> bool,
    ) -> Option<Fault> {
        self.rules.iter_mut().find_map(|rule| {
            let fires = rule.matches(exchange, scope) && can_meet(&rule.fault) && rule.fires(&mut self.dice);
            fires.then(|| rule.fault.clone())
        })
    }
}
