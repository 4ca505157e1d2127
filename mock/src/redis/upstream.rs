//! A client's own connection to the server.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::link::Link;

/// It is made on first use. Each request has a clone, so one that is held can run after its client has gone.
#[derive(Clone, Default)]
pub(super) struct Upstream(Arc<Mutex<Option<Link>>>);

impl Upstream {
    pub(super) fn with<T>(
        &self,
        server: SocketAddr,
        action: impl FnOnce(&mut Link) -> io::Result<T>,
    ) -> io::Result<T> {
        match &mut *self.link() {
            Some(link) => action(link),
            unconnected => action(unconnected.insert(Link::connect(server)?)),
        }
    }

    pub(super) fn take_deferred(&self) -> Vec<u8> {
        self.link().as_mut().map(Link::take_deferred).unwrap_or_default()
    }

    fn link(&self) -> MutexGuard<'_, Option<Link>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
