//! The transactions that applied in the last ten minutes, by idempotency token.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use dynoxide::{DynoxideError, Result};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Moment;
use crate::dynamodb::wire::{ItemRequest, decode};

const LIFE_MS: u64 = 600_000;

#[derive(Default)]
pub(super) struct Tokens {
    digests: HashMap<Arc<str>, u64>,
    by_age: VecDeque<(u64, Arc<str>)>,
}

impl Tokens {
    pub(super) fn advance(&mut self, now: Moment) {
        while let Some((_, token)) = self.by_age.pop_front_if(|(at_ms, _)| now.elapsed_ms - *at_ms > LIFE_MS)
        {
            self.digests.remove(&token);
        }
    }

    /// Whether the request has applied already. It is an error if another did, under its token.
    pub(super) fn is_replay(&self, request: &ItemRequest) -> Result<bool> {
        match request.outline.token.as_deref().and_then(|token| self.digests.get(token)) {
            Some(&applied) if applied != digest(request)? => {
                let message = "The token was used for a different transaction".to_owned();
                Err(DynoxideError::IdempotentParameterMismatchException(message))
            }
            applied => Ok(applied.is_some()),
        }
    }

    pub(super) fn remember(&mut self, request: &ItemRequest, now: Moment) -> Result<()> {
        if let Some(token) = request.outline.token.as_deref().map(Arc::from) {
            self.digests.insert(Arc::clone(&token), digest(request)?);
            self.by_age.push_back((now.elapsed_ms, token));
        }
        Ok(())
    }
}

/// The same for the same actions, in whatever order a client writes their members.
fn digest(request: &ItemRequest) -> Result<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Transaction {
        transact_items: Vec<Box<RawValue>>,
    }

    let mut hasher = DefaultHasher::new();
    // One at a time, since a `Value` is many times the size of its text.
    for action in decode::<Transaction>(&request.body)?.transact_items {
        decode::<Value>(action.get().as_bytes())?.hash(&mut hasher);
    }
    Ok(hasher.finish())
}
