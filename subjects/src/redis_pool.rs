//! Connections for the subjects on Redis.

use std::cell::RefCell;

use ratetwin::Setup;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult};

/// Lends each call a connection of its own, and takes back only those that gave no trouble.
pub(crate) struct Pool {
    client: Client,
    idle: RefCell<Vec<MultiplexedConnection>>,
}

impl Pool {
    pub(crate) fn new(setup: &Setup) -> Self {
        let client = Client::open(setup.redis_url()).expect("the harness gives a valid URL");
        Self { client, idle: RefCell::default() }
    }

    pub(crate) async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&mut MultiplexedConnection) -> RedisResult<T>,
    ) -> RedisResult<T> {
        // The client's own time-outs run on the real clock, where a busy machine would set them off.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let idle = self.idle.borrow_mut().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.client.get_multiplexed_async_connection_with_config(&config).await?,
        };
        let result = work(&mut connection).await?;
        self.idle.borrow_mut().push(connection);
        Ok(result)
    }
}
