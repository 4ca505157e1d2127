//! Sending a request so that the work before it, such as a refresh of credentials, outlives its caller.
//!
//! The SDK refreshes inside a request's future, and falls back on the old credentials only after more time
//! than a check has. So a request that is dropped before it is sent runs on in a task, and stops short of sending.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use aws_sdk_dynamodb::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// Whichever happens first is final.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Sent,
    Abandoned,
}

tokio::task_local! {
    static FATE: Arc<OnceLock<Fate>>;
}

/// Goes on the client, since an interceptor for each request would be slow.
#[derive(Debug)]
pub(super) struct StopAbandoned;

impl Intercept for StopAbandoned {
    fn name(&self) -> &'static str {
        "ratetwin-limiter"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        match FATE.try_with(|fate| *fate.get_or_init(|| Fate::Sent)) {
            Ok(Fate::Abandoned) => Err("its caller has gone".into()),
            _ => Ok(()),
        }
    }
}

/// Lets one abandoned request run on at a time. The others would only queue behind its refresh.
#[derive(Clone)]
pub(super) struct Sender(Arc<Semaphore>);

impl Sender {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }

    /// Runs `request`, whose client has [`StopAbandoned`]. Sets `unsent` if it ends or is dropped without being sent.
    pub(super) fn send<T: Send + 'static>(
        &self,
        request: impl Future<Output = T> + Send + 'static,
        unsent: &AtomicBool,
    ) -> impl Future<Output = T> + Send {
        let fate = Arc::new(OnceLock::new());
        // The SDK's futures are many kilobytes. Boxing them also keeps a check's future cheap to move.
        let request = Box::pin(FATE.scope(Arc::clone(&fate), request));
        async move {
            let mut underway = Underway { request: None, fate, unsent, sender: self };
            let output = underway.request.insert(request).await;
            underway.request = None;
            output
        }
    }
}

struct Underway<'a, T: Send + 'static> {
    request: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    fate: Arc<OnceLock<Fate>>,
    unsent: &'a AtomicBool,
    sender: &'a Sender,
}

impl<T: Send + 'static> Drop for Underway<'_, T> {
    fn drop(&mut self) {
        if *self.fate.get_or_init(|| Fate::Abandoned) == Fate::Sent {
            return;
        }
        self.unsent.store(true, Ordering::Relaxed);
        if let Some(request) = self.request.take()
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
            && let Ok(turn) = Arc::clone(&self.sender.0).try_acquire_owned()
        {
            runtime.spawn(async move {
                request.await;
                drop(turn);
            });
        }
    }
}
