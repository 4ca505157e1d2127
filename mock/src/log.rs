//! The exchanges so far, by request id.

use crate::{Exchange, RequestId};

#[derive(Default)]
pub(crate) struct Log {
    /// How many of the earliest exchanges have been let go of.
    forgotten: usize,
    exchanges: Vec<Exchange>,
}

impl Log {
    pub(crate) fn next_id(&self) -> RequestId {
        self.forgotten + self.exchanges.len()
    }

    pub(crate) fn push(&mut self, exchange: Exchange) {
        self.exchanges.push(exchange);
    }

    pub(crate) fn get(&self, id: RequestId) -> Option<&Exchange> {
        self.exchanges.get(id.checked_sub(self.forgotten)?)
    }

    /// Changes an exchange, unless it has been forgotten.
    pub(crate) fn amend(&mut self, id: RequestId, change: impl FnOnce(&mut Exchange)) {
        if let Some(exchange) = id.checked_sub(self.forgotten).and_then(|at| self.exchanges.get_mut(at)) {
            change(exchange);
        }
    }

    pub(crate) fn latest(&self, count: usize) -> &[Exchange] {
        &self.exchanges[self.exchanges.len().saturating_sub(count)..]
    }

    /// Forgets all but the latest `count`, once there are twice as many.
    pub(crate) fn trim(&mut self, count: usize) {
        if self.exchanges.len() >= 2 * count {
            self.forgotten += self.exchanges.drain(..self.exchanges.len() - count).len();
        }
    }

    /// Empties the log. Ids start again from 0.
    pub(crate) fn take(&mut self) -> Vec<Exchange> {
        std::mem::take(self).exchanges
    }
}
