//! A tokio runtime for a session that lasts across cases.

use tokio::runtime::{Builder, Runtime};

use crate::Error;

/// It may be made, used for start-up and dropped inside another runtime, where a plain one would panic.
pub(crate) struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    pub(crate) fn new() -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| Error::new(error.to_string()))?)))
    }

    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.0.as_ref().expect("the runtime lasts until the drop").block_on(future)
    }

    /// The same on a thread of its own, since the caller's may be inside another runtime.
    pub(crate) fn block_apart<T: Send>(&self, work: impl AsyncFnOnce() -> T + Send) -> T {
        let done = std::thread::scope(|scope| scope.spawn(|| self.block_on(work())).join());
        done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
