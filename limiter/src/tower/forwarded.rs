//! The client's address, from a header that trusted proxies write.

use std::net::IpAddr;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use crate::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub(super) struct Proxies {
    header: HeaderName,
    networks: Vec<IpNet>,
}

impl Proxies {
    pub(super) fn new(
        header: &str,
        networks: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let invalid = |message: String| Error::not_counted(ErrorKind::InvalidConfig, message);
        let network = |text: &str| {
            (text.parse().or_else(|_| text.parse().map(|address: IpAddr| address.to_canonical().into())))
                .map_err(|_| {
                    invalid(format!(
                        "the proxy {text:?} is neither an address nor a network such as 10.0.0.0/8"
                    ))
                })
        };
        Ok(Self {
            header: header.parse().map_err(|_| invalid(format!("{header:?} is not the name of a header")))?,
            networks: networks.into_iter().map(|text| network(text.as_ref())).collect::<Result<_, _>>()?,
        })
    }

    /// Each proxy adds its own peer at the end, so the hops are believed from the last back to the first
    /// that is no proxy. The client can have written anything before that.
    pub(super) fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let mut hops =
            headers.get_all(&self.header).into_iter().rev().flat_map(|line| rsplit(line.as_bytes(), b','));
        let mut client = peer;
        while self.networks.iter().any(|network| network.contains(&client)) {
            match hops.next().and_then(|hop| self.address_in(hop)) {
                Some(address) => client = address.to_canonical(),
                None => break,
            }
        }
        client
    }

    fn address_in(&self, mut hop: &[u8]) -> Option<IpAddr> {
        if self.header == FORWARDED {
            let is_for = |pair: &&[u8]| pair.get(..4).is_some_and(|name| name.eq_ignore_ascii_case(b"for="));
            hop = &rsplit(hop, b';').find(is_for)?[4..];
        }
        let node = str::from_utf8(hop).ok()?.trim_matches('"');
        let without_port = node.rsplit_once(':').map_or(node, |(address, _)| address);
        [node, without_port].iter().find_map(|address| address.trim_matches(['[', ']']).parse().ok())
    }
}

/// The parts between separators that are not in quotes, last first, so that a quote which the client left
/// open cannot swallow what a proxy added.
fn rsplit(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut at) = (false, text.len());
    let splits = move |&byte: &u8| {
        at -= 1;
        // Seen from its end, a quoted string goes on until a quote that has no backslash before it.
        is_quoted ^= byte == b'"' && !(is_quoted && text[..at].ends_with(b"\\"));
        byte == separator && !is_quoted
    };
    text.rsplit(splits).map(<[u8]>::trim_ascii).filter(|part| !part.is_empty())
}
