//! Reads, stale ones included.

use std::sync::Arc;

use serde_json::Value;

use super::catalog::Target;
use super::record::Record;
use super::{Tally, WireEngine, shortcut};
use crate::dynamodb::units;
use crate::dynamodb::wire::ItemRequest;

/// An item that a read sees otherwise than it is.
struct Lag<'a> {
    seen: Option<&'a Arc<Record>>,
    held: Option<&'a Arc<Record>>,
}

impl WireEngine {
    pub(super) fn read(
        &self,
        request: &ItemRequest,
        targets: &[Target],
        tally: &mut Tally,
    ) -> dynoxide::Result<Value> {
        if matches!(request.operation, "Query" | "Scan") {
            return self.read_range(request, targets.first(), tally);
        }
        let mut lags = Vec::new();
        for target in targets {
            let consistent = target.part.is_consistent();
            let lag = target.entry.as_ref().filter(|_| !consistent).and_then(|entry| self.lag(entry));
            let seen = lag.as_ref().map_or_else(|| self.held(target), |lag| lag.seen);
            tally.half_units += units::read(seen.map_or(0, |record| record.bytes()), consistent);
            lags.extend(lag);
        }
        if request.operation == "TransactGetItems" {
            tally.half_units *= 2;
        }
        if let ("GetItem", [target], []) = (request.operation, targets, &*lags)
            && self.catalog.plain_key(request.operation, target).is_some()
            && let Some(reply) =
                shortcut::get(&request.body, &target.table, self.held(target).map(|record| &record.item))
        {
            return Ok(reply);
        }
        self.in_the_past(&lags, tally, || {
            Ok(self.store.call(request.operation, &request.body)?.unwrap_or_default())
        })
    }

    /// A query counts as addressing its whole partition, and a scan or a read of an index its whole table.
    fn read_range(
        &self,
        request: &ItemRequest,
        target: Option<&Target>,
        tally: &mut Tally,
    ) -> dynoxide::Result<Value> {
        let in_range = |record: &Arc<Record>| {
            target.is_some_and(|target| {
                record.table == target.table
                    && (target.partition.is_none() || record.partition == target.partition)
            })
        };
        tally.met_malformed =
            self.any_spoilt && self.ledger.iter().any(|(_, record)| record.is_spoilt() && in_range(record));
        let consistent = target.is_none_or(|target| target.part.is_consistent());
        let mut lags = Vec::new();
        if !consistent {
            lags.extend(self.ledger.recently_written().filter_map(|entry| self.lag(entry)));
            lags.retain(|lag| lag.seen.or(lag.held).is_some_and(in_range));
        }
        let (reply, used) = self.in_the_past(&lags, tally, || self.store.read_range(request))?;
        tally.half_units = units::read(0, consistent).max((2.0 * used).ceil() as u64);
        Ok(reply)
    }

    fn lag(&self, entry: &str) -> Option<Lag<'_>> {
        Some(Lag { seen: self.ledger.stale(entry)?, held: self.ledger.get(entry) })
    }

    /// Puts the older versions in the store while `read` runs, so that dynoxide filters and projects them.
    fn in_the_past<T>(
        &self,
        lags: &[Lag],
        tally: &mut Tally,
        read: impl FnOnce() -> dynoxide::Result<T>,
    ) -> dynoxide::Result<T> {
        let swapped = lags.iter().try_for_each(|lag| self.swap(lag.held, lag.seen));
        let result = swapped.and_then(|()| read());
        lags.iter().try_for_each(|lag| self.swap(lag.seen, lag.held))?;
        tally.stale = result.is_ok() && !lags.is_empty();
        tally.met_malformed |= lags.iter().filter_map(|lag| lag.seen).any(|record| record.is_spoilt());
        result
    }

    fn swap(&self, from: Option<&Arc<Record>>, to: Option<&Arc<Record>>) -> dynoxide::Result<()> {
        match (from, to) {
            (_, Some(to)) => self.store.put(to)?,
            (Some(from), None) => self.store.discard(&self.catalog, from),
            (None, None) => {}
        }
        Ok(())
    }
}
