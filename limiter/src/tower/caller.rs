//! Who made a request, as a key.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use http::request::Parts;
use http::{Extensions, HeaderMap, Request};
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
    pub(super) fn write_key<B>(
        &self,
        key: &mut String,
        own: Option<&str>,
        request: &Request<B>,
    ) -> Option<()> {
        if let Some(own) = own {
            key.extend([":", own]);
            return Some(());
        }
        match (peer(request.extensions())?, &self.proxies) {
            (SocketAddr::V4(peer), None) => write_ipv4(key, *peer.ip()),
            (peer, _) => self.write_client(key, peer.ip().to_canonical(), request.headers()),
        }
    }

    fn write_client(&self, key: &mut String, peer: IpAddr, headers: &HeaderMap) -> Option<()> {
        match self.proxies.as_ref().map_or(peer, |proxies| proxies.client(peer, headers)) {
            IpAddr::V4(address) => write_ipv4(key, address),
            IpAddr::V6(address) => {
                write!(key, "@{}", Ipv6Net::new(address, self.ipv6_prefix).ok()?.trunc()).ok()
            }
        }
    }
}

/// `write!(key, "@{address}")`, which would take as long as the rest of the check.
#[inline]
fn write_ipv4(key: &mut String, address: Ipv4Addr) -> Option<()> {
    let (mut text, mut length) = ([0; 16], 0);
    for (before, octet) in b"@...".iter().zip(address.octets().map(u32::from)) {
        let zeros = usize::from(octet < 100) + usize::from(octet < 10);
        let digits = (octet / 100) | ((octet / 10 % 10) << 8) | ((octet % 10) << 16) | 0x30_3030;
        let part = (digits >> (8 * zeros) << 8) | u32::from(*before);
        text[length..length + 4].copy_from_slice(&part.to_le_bytes());
        length += 4 - zeros;
    }
    key.push_str(str::from_utf8(&text[..length]).ok()?);
    Some(())
}

#[inline]
fn peer(extensions: &Extensions) -> Option<&SocketAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(&info.0);
    }
    #[cfg(feature = "tonic")]
    if let Some(info) = extensions.get::<tonic::transport::server::TcpConnectInfo>() {
        return info.remote_addr.as_ref();
    }
    extensions.get()
}
