//! Who made a request, as a key.

use std::fmt::Write;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::Extensions;
use http::request::Parts;
use ipnet::Ipv6Net;

use super::forwarded::Proxies;

type KeyFn = dyn Fn(&Parts) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) key: Option<Arc<KeyFn>>,
    pub(super) proxies: Option<Proxies>,
    /// At most 128.
    pub(super) ipv6_prefix: u8,
}

impl Caller {
    /// Adds `:` and the function's key, or else `@` and the address, so that no key can pass for an address.
    /// `None` if the request has neither.
    #[inline]
    pub(super) fn write_key(&self, key: &mut String, request: &Parts) -> Option<()> {
        if let Some(own) = self.key.as_ref().and_then(|key| key(request)) {
            key.extend([":", &own]);
            return Some(());
        }
        let peer = peer(&request.extensions)?.ip().to_canonical();
        match self.proxies.as_ref().map_or(peer, |proxies| proxies.client(peer, &request.headers)) {
            // `Display` would take a third of the layer's time.
            IpAddr::V4(address) => {
                for (before, octet) in ['@', '.', '.', '.'].into_iter().zip(address.octets()) {
                    key.push(before);
                    key.extend(itoa::Buffer::new().format(octet).chars());
                }
                Some(())
            }
            IpAddr::V6(address) => {
                write!(key, "@{}", Ipv6Net::new(address, self.ipv6_prefix).ok()?.trunc()).ok()
            }
        }
    }
}

#[inline]
fn peer(extensions: &Extensions) -> Option<SocketAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.0);
    }
    #[cfg(feature = "tonic")]
    if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return info.remote_addr();
    }
    extensions.get().copied()
}
