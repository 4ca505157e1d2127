//! The real SDK on the mock, with no socket between them.

use std::io;

use aws_sdk_dynamodb::config::retry::{RetryPartition, TokenBucket};
use aws_sdk_dynamodb::config::{
    BehaviorVersion, Builder, Credentials, IdentityCache, Region, StalledStreamProtectionConfig,
};
use aws_sdk_dynamodb::{Client, Config};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::http::StatusCode;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;

use super::DynamoDb;
use super::wire::{MAX_BODY_BYTES, REGION, Reply, Request, TARGET_HEADER};
use crate::backend::Broken;

impl DynamoDb {
    /// A configuration whose requests go straight to this mock, with dummy credentials.
    ///
    /// The SDK retries as it does by default, but from a quota of its own that never runs out, so that one
    /// test's faults cannot change the next test's retries.
    pub fn client_config(&self) -> Builder {
        let connector = SharedHttpConnector::new(Connector(self.clone()));
        let retries = RetryPartition::custom("ratetwin-mock").token_bucket(TokenBucket::unlimited()).build();
        Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static(REGION))
            .endpoint_url("http://127.0.0.1:1")
            .credentials_provider(Credentials::new("mock", "mock", None, None, "ratetwin-mock"))
            // Both of these would put a timer or a lock between a call and its request.
            .identity_cache(IdentityCache::no_cache())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .retry_partition(retries)
            .http_client(http_client_fn(move |_, _| connector.clone()))
    }

    /// A client with [`client_config`](Self::client_config) as it is.
    pub fn client(&self) -> Client {
        Client::from_conf(self.client_config().build())
    }
}

#[derive(Debug)]
struct Connector(DynamoDb);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let mock = self.0.clone();
        let target = request.headers().get(TARGET_HEADER).unwrap_or_default();
        let body = request.body().bytes().unwrap_or_default();
        let request =
            (body.len() <= MAX_BODY_BYTES).then(|| Request::new(target, Bytes::copy_from_slice(body)));
        HttpConnectorFuture::new(async move {
            let delivery = match request {
                Some(request) => mock.send(request).await,
                None => Ok(Reply::too_large()),
            };
            let reply = delivery.map_err(|broken| match broken {
                Broken::TimedOut => ConnectorError::timeout(io::Error::from(io::ErrorKind::TimedOut).into()),
                Broken::Dropped => ConnectorError::io(io::Error::from(io::ErrorKind::ConnectionReset).into()),
            })?;
            let status = StatusCode::try_from(reply.status)
                .map_err(|error| ConnectorError::other(error.into(), None))?;
            let headers = reply.headers();
            let mut response = HttpResponse::new(status, SdkBody::from(reply.body));
            for (name, value) in headers {
                response.headers_mut().insert(name, value);
            }
            Ok(response)
        })
    }
}
