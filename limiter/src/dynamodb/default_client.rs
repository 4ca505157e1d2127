//! The client for an application that passes none: built on first use, and shared per region.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use aws_config::{BehaviorVersion, Region};
use aws_sdk_dynamodb::{Client, Config};
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::sdk::client_from;
use super::{Failure, TableError};

/// A region, or none for the SDK's default chain, and whether the SDK retries.
type Variant = (Option<String>, bool);

static CLIENTS: Mutex<BTreeMap<Variant, Arc<DefaultClient>>> = Mutex::new(BTreeMap::new());

pub(super) struct DefaultClient {
    load: Box<dyn Fn() -> BoxFuture<'static, Config> + Send + Sync>,
    sdk_retries: bool,
    client: OnceCell<Client>,
}

impl DefaultClient {
    pub(super) fn shared(region: Option<String>, sdk_retries: bool) -> Arc<Self> {
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        let new = |region: Option<String>| {
            let load = Box::new(move || Box::pin(load(region.clone())) as _);
            Arc::new(Self { load, sdk_retries, client: OnceCell::new() })
        };
        Arc::clone(clients.entry((region.clone(), sdk_retries)).or_insert_with(|| new(region)))
    }

    /// A lookup that finds no region is not kept, since the SDK reports a failed one in the same way.
    pub(super) async fn get(&self) -> Result<&Client, TableError> {
        let build = || async {
            let config = (self.load)().await;
            let found = config.region().map(|_| client_from(&config, self.sdk_retries));
            found.ok_or_else(|| {
                TableError::new(Failure::Rejected, "no region was found; set AWS_REGION, or pass one")
            })
        };
        self.client.get_or_try_init(build).await
    }
}

async fn load(region: Option<String>) -> Config {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    Config::new(&loader.load().await)
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::Duration;

    use aws_sdk_dynamodb::config::Credentials;
    use aws_smithy_runtime_api::client::http::{
        HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
    };
    use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};

    use super::*;
    use crate::dynamodb::{DynamoDbStore, SdkTable};
    use crate::{AsyncStore, ErrorKind};

    /// Answers each request with the number of requests so far, as a count.
    #[derive(Debug, Default)]
    struct Counting(AtomicUsize);

    impl HttpConnector for Counting {
        fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
            let body =
                format!(r#"{{"Attributes":{{"count":{{"N":"{}"}}}}}}"#, self.0.fetch_add(1, Relaxed) + 1);
            HttpConnectorFuture::ready(Ok(HttpResponse::new(200.try_into().unwrap(), body.into())))
        }
    }

    /// A store whose lookups each take so many seconds and find a region or not. One more would panic.
    fn store(lookups: &'static [(u64, bool)]) -> DynamoDbStore {
        let (made, connector) = (AtomicUsize::new(0), SharedHttpConnector::new(Counting::default()));
        let load = Box::new(move || {
            let ((seconds, finds), connector) = (lookups[made.fetch_add(1, Relaxed)], connector.clone());
            let config = Config::builder()
                .behavior_version(BehaviorVersion::latest())
                .region(finds.then_some(Region::from_static("eu-west-1")))
                .endpoint_url("http://127.0.0.1:1")
                .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
                .http_client(http_client_fn(move |_, _| connector.clone()));
            Box::pin(async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                config.build()
            }) as _
        });
        let client = Arc::new(DefaultClient { load, sdk_retries: false, client: OnceCell::new() });
        DynamoDbStore::builder("limits", 1_000).build_on(SdkTable::on_default(client, "limits")).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_region_lookup_counts_nothing_and_is_tried_again() {
        let store = store(&[(1, false), (1, true)]);
        let error = store.hit("k", 0).await.unwrap_err();
        assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::Backend, false));
        assert!(error.source().unwrap().to_string().contains("set AWS_REGION"), "{error:?}");
        for count in 1..=2 {
            assert_eq!(store.hit("k", 0).await.unwrap().count(), count);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_region_lookup_counts_nothing_and_is_not_started_again() {
        let store = store(&[(5, true)]);
        for _ in 0..2 {
            let error = store.hit("k", 0).await.unwrap_err();
            assert_eq!((error.kind(), error.may_have_counted()), (ErrorKind::DeadlineExceeded, false));
        }
        assert_eq!(store.hit("k", 0).await.unwrap().count(), 1);
    }

    #[test]
    fn the_default_client_is_shared_per_region_and_not_built_until_used() {
        let shared = |region: Option<&str>| DefaultClient::shared(region.map(str::to_owned), false);
        let first = shared(Some("eu-west-1"));
        assert!(Arc::ptr_eq(&first, &shared(Some("eu-west-1"))));
        assert!(!Arc::ptr_eq(&first, &shared(Some("us-east-1"))));
        assert!(!Arc::ptr_eq(&first, &shared(None)));
        assert!(!first.client.initialized());
    }
}
