//! The client for an application that passes none: built on first use, and shared per region.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use aws_config::{BehaviorVersion, Region};
use aws_sdk_dynamodb::Client;
use tokio::sync::OnceCell;

use super::sdk::without_retries;

/// A region, or none for the SDK's default chain, and whether the SDK retries.
type Variant = (Option<String>, bool);

static CLIENTS: Mutex<BTreeMap<Variant, Arc<OnceCell<Client>>>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub(super) struct DefaultClient {
    region: Option<String>,
    sdk_retries: bool,
    shared: Arc<OnceCell<Client>>,
}

impl DefaultClient {
    pub(super) fn new(region: Option<String>, sdk_retries: bool) -> Self {
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = clients.entry((region.clone(), sdk_retries)).or_default().clone();
        Self { region, sdk_retries, shared }
    }

    pub(super) async fn get(&self) -> &Client {
        self.shared.get_or_init(|| Box::pin(self.load())).await
    }

    async fn load(&self) -> Client {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let client = Client::new(&loader.load().await);
        if self.sdk_retries { client } else { without_retries(client) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_client_is_shared_per_region_and_not_built_until_used() {
        let shared = |region: Option<&str>| DefaultClient::new(region.map(str::to_owned), false).shared;
        let first = shared(Some("eu-west-1"));
        assert!(Arc::ptr_eq(&first, &shared(Some("eu-west-1"))));
        assert!(!Arc::ptr_eq(&first, &shared(Some("us-east-1"))));
        assert!(!Arc::ptr_eq(&first, &shared(None)));
        assert!(!first.initialized());
    }
}
