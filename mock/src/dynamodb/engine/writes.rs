//! Writes, and the conditional failures that are forced on them.

use std::sync::Arc;

use dynoxide::actions::update_item::UpdateItemRequest;
use dynoxide::errors::CancellationReason;
use dynoxide::{DynoxideError, Item, Result};
use serde_json::{Value, json};

use super::aliases::disguised;
use super::cancellation::cancelled;
use super::catalog::Target;
use super::record::Record;
use super::shortcut::PlainUpdate;
use super::store::to_json;
use super::{Tally, WireEngine};
use crate::dynamodb::units;
use crate::dynamodb::wire::ItemRequest;
use crate::{Access, Moment};

pub(super) const CONDITION_FAILED_CODE: &str = "ConditionalCheckFailed";
pub(super) const CONDITION_FAILED_MESSAGE: &str = "The conditional request failed";
const TRANSACTION: &str = "TransactWriteItems";

impl WireEngine {
    pub(super) fn write(
        &mut self,
        request: &ItemRequest,
        targets: &[Target],
        now: Moment,
        forced_to_fail: bool,
        tally: &mut Tally,
    ) -> Result<Value> {
        let factor = if request.operation == TRANSACTION { 2 } else { 1 };
        let bytes = |engine: &Self, target| engine.held(target).map_or(0, |record| record.bytes());
        tally.half_units = targets.iter().map(|target| factor * units::write(bytes(self, target), 0)).sum();
        if forced_to_fail {
            return Err(self.forced_failure(request, targets));
        }
        if self.tokens.is_replay(request)? {
            return Ok(json!({}));
        }
        let is_update = request.operation == "UpdateItem";
        let plain: Option<PlainUpdate> =
            is_update.then(|| serde_json::from_slice(&request.body).ok()).flatten();
        let shortcut = plain.as_ref().and_then(|plain| self.take_shortcut(plain, targets.first()?));
        let store_is_behind = shortcut.is_some();
        let (reply, mut updated) = match shortcut {
            Some(result) => result.map(|(reply, item)| (reply, Some(item)))?,
            None if is_update => self.update(request, targets.first())?,
            None => (self.store.call(request.operation, &request.body)?.unwrap_or_default(), None),
        };
        if let Some(plain) = plain.filter(|_| !store_is_behind) {
            self.shortcuts.learn(&plain);
        }
        self.tokens.remember(request, now)?;
        tally.half_units = 0;
        for target in targets {
            let item = match updated.take() {
                Some(item) => Some(item),
                None => self.read_back(request, target)?,
            };
            let before = self.held(target).map(|record| &**record);
            let is_new = before.is_none();
            let after = item
                .map(|item| Record::new(Arc::clone(&target.table), target.partition.clone(), item, before));
            tally.half_units +=
                factor * units::write(bytes(self, target), after.as_ref().map_or(0, Record::bytes));
            tally.changes.extend(self.record(target, after, now));
            if store_is_behind
                && let Some((entry, record)) = target.entry.clone().zip(self.held(target).cloned())
            {
                self.store.put_later(entry, record, is_new);
            }
        }
        Ok(reply)
    }

    fn take_shortcut(&self, update: &PlainUpdate, target: &Target) -> Option<Result<(Value, Item)>> {
        let key = self.catalog.plain_key("UpdateItem", target)?;
        self.shortcuts.run(update, key, self.held(target).map(|record| &**record))
    }

    fn read_back(&self, request: &ItemRequest, target: &Target) -> Result<Option<Item>> {
        match (self.catalog.get(&target.table), target.part.key_attributes(request.operation)) {
            (Some(table), Some(attributes)) => self.store.get(&target.table, table.key_of(attributes)),
            _ => Ok(None),
        }
    }

    /// Runs an update, and gives the new item too where the reply shows it, which saves reading it back.
    fn update(&self, request: &ItemRequest, target: Option<&Target>) -> Result<(Value, Option<Item>)> {
        let mut update: UpdateItemRequest = disguised(&request.body)?;
        let before = target.and_then(|target| self.held(target)).map(|record| &record.item);
        let asked = update.return_values.clone().unwrap_or_else(|| "NONE".into());
        let only_sets_whole_attributes = update.update_expression.as_ref().is_some_and(|expression| {
            let expression = expression.to_ascii_uppercase();
            ![".", "[", "REMOVE", "DELETE"].iter().any(|sign| expression.contains(sign))
        });
        if asked == "NONE" {
            update.return_values = Some("ALL_NEW".into());
        }
        let mut response = self.store.update(update)?;
        let after = match asked.as_str() {
            "NONE" => response.attributes.take(),
            "ALL_NEW" => response.attributes.clone(),
            "UPDATED_NEW" if only_sets_whole_attributes => {
                before.zip(response.attributes.clone()).map(|(before, updated)| {
                    let mut after = before.clone();
                    after.extend(updated);
                    after
                })
            }
            _ => None,
        };
        // dynoxide gives the key of an item that did not exist as its old value. DynamoDB gives nothing.
        if asked == "ALL_OLD" && before.is_none() {
            response.attributes = None;
        }
        Ok((to_json(response)?, after))
    }

    /// Whether the request gets as far as its items: they could exist, and it is no replay.
    pub(super) fn reaches_items(&self, request: &ItemRequest) -> bool {
        let parts = request.outline.parts.len();
        let valid = |target: &Target| {
            self.catalog.plain_key(request.operation, target).is_some()
                || target.entry.is_some() && self.read_back(request, target).is_ok()
        };
        parts > 0
            && self.catalog.targets(request).filter(valid).count() == parts
            && matches!(self.tokens.is_replay(request), Ok(false))
    }

    pub(super) fn can_fail_condition(&self, request: &ItemRequest) -> bool {
        request.access == Access::Write
            && request.outline.parts.iter().any(|part| part.has_condition())
            && self.reaches_items(request)
    }

    /// The first part with a condition is the one that fails.
    fn forced_failure(&self, request: &ItemRequest, targets: &[Target]) -> DynoxideError {
        let failing = targets.iter().position(|target| target.part.has_condition()).unwrap_or(0);
        let target = targets.get(failing).filter(|target| target.part.wants_item_on_failure());
        let item = target.and_then(|target| self.held(target)).map(|record| record.item.clone());
        let message = CONDITION_FAILED_MESSAGE.to_owned();
        if request.operation != TRANSACTION {
            return DynoxideError::ConditionalCheckFailedException(message, item);
        }
        let reason = CancellationReason { code: CONDITION_FAILED_CODE.into(), message: Some(message), item };
        cancelled(targets.len(), failing, reason)
    }
}
