//! A service's settings once they are known to be sound, and the request that each key makes.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, Request};
use http_body_util::Full;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Position;

use super::location::{KEY, PORT, locate, parse};
use super::secrets::Secrets;
use super::{Launch, Service};
use crate::scenario::{Op, Scenario, Step};
use crate::text::{excerpt, grouped};

/// Each case has to spend the limit several times over, one request at a time.
const MOST_REQUESTS: u64 = 50_000;
const LONGEST_WINDOW: Duration = Duration::from_secs(366 * 86_400);
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// What tells callers apart.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Key {
    Address,
    ForwardedFor,
    Header(HeaderName),
    Query(String),
    Template,
    None,
}

/// A caller that the service has never seen: its number among all of them, and its name.
pub(super) struct Identity {
    pub(super) number: u32,
    pub(super) name: String,
}

pub(super) struct Outgoing {
    pub(super) request: Request<Full<Bytes>>,
    pub(super) source: Option<Ipv4Addr>,
    /// For reports.
    pub(super) words: String,
}

pub(super) struct Target {
    pub(super) name: String,
    /// One hit, under its limit, window, bucket and block.
    pub(super) settings: Scenario,
    pub(super) key: Key,
    /// Where it may listen, likeliest first.
    pub(super) hosts: Vec<IpAddr>,
    /// `None` where ratetwin chooses it.
    pub(super) port: Option<u16>,
    pub(super) refused: Vec<u16>,
    pub(super) admitted: Vec<u16>,
    pub(super) secrets: Secrets,
    url: String,
    method: Method,
    headers: Vec<(HeaderName, String)>,
    body: Option<String>,
}

impl Key {
    fn named(kind: &str) -> Result<Self, String> {
        let key = match kind.split_once(':').map_or((kind, ""), |(kind, name)| (kind, name.trim())) {
            ("address", "") => Some(Self::Address),
            ("forwarded-for", "") => Some(Self::ForwardedFor),
            ("template", "") => Some(Self::Template),
            ("none", "") => Some(Self::None),
            ("header", name) => name.parse().ok().map(Self::Header),
            ("query", name) if !name.is_empty() => Some(Self::Query(name.into())),
            _ => None,
        };
        let kinds = "address, forwarded-for, header:NAME, query:NAME, template or none";
        key.ok_or_else(|| format!("the key is \"{}\", and must be {kinds}", excerpt(kind, 60)))
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Address => "address".into(),
            Self::ForwardedFor => "forwarded-for".into(),
            Self::Header(name) => format!("header:{name}"),
            Self::Query(name) => format!("query:{name}"),
            Self::Template => "template".into(),
            Self::None => "none".into(),
        }
    }
}

fn settings(service: &Service) -> Result<Scenario, String> {
    let amount = |what: &str, amount: u64| match amount {
        1..=MOST_REQUESTS => Ok(amount),
        _ => Err(format!("the {what} is {amount}, and must be from 1 to {}", grouped(MOST_REQUESTS))),
    };
    let length = |what: &str, length: Duration| {
        let is_whole = length.subsec_nanos().is_multiple_of(1_000_000);
        let fits = is_whole && !length.is_zero() && length <= LONGEST_WINDOW;
        fits.then_some(length.as_millis() as u64).ok_or_else(|| {
            format!("the {what} must be a whole number of milliseconds, from 1 ms to 366 days")
        })
    };
    let hit = vec![Step::new(Op::Hit, &"a".into(), 0)];
    let settings = Scenario {
        bucket_size: service.bucket_size.map(|size| amount("bucket's size", size)).transpose()?,
        block_ms: service.block.map(|block| length("block", block)).transpose()?,
        ..Scenario::new(length("window", service.window)?, amount("limit", service.limit)?, hit)
    };
    match settings.fill_ms() <= 2 * LONGEST_WINDOW.as_millis() as u64 {
        true => Ok(settings),
        false => Err("the bucket must take at most two years to fill".into()),
    }
}

/// An error never quotes a value, which may be a secret.
fn headers(service: &Service) -> Result<Vec<(HeaderName, String)>, String> {
    let mut headers = Vec::new();
    for (nth, (name, value)) in (1..).zip(&service.headers) {
        let name: HeaderName = name.trim().parse().map_err(|_| format!("header {nth} has no valid name"))?;
        HeaderValue::from_str(value)
            .map_err(|_| format!("the header {name} has a control character in its value"))?;
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            return Err(format!("leave out the header {name}, which follows from the body"));
        }
        headers.push((name, value.trim().to_owned()));
    }
    let is_json = |body: &&String| serde_json::from_str::<serde::de::IgnoredAny>(body).is_ok();
    let kind =
        service.body.as_ref().map(|body| if is_json(&body) { "json" } else { "x-www-form-urlencoded" });
    let defaults = [(USER_AGENT, "ratetwin".into()), (ACCEPT, "*/*".into())];
    for (name, value) in
        defaults.into_iter().chain(kind.map(|kind| (CONTENT_TYPE, format!("application/{kind}"))))
    {
        if headers.iter().all(|(given, _)| *given != name) {
            headers.push((name, value));
        }
    }
    Ok(headers)
}

impl Target {
    pub(super) fn new(service: &Service) -> Result<Self, String> {
        let ((hosts, port), headers) = (locate(&service.url)?, headers(service)?);
        let key = service.key.as_deref().map_or(Ok(Key::Address), Key::named)?;
        let method = service.method.as_deref().unwrap_or(if service.body.is_some() { "POST" } else { "GET" });
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
            .ok()
            .filter(|it| it != Method::CONNECT);
        let method = method.ok_or("the method must be one such as GET or POST")?;
        let (secrets, url, body) = (Secrets::of(service), service.url.clone(), service.body.clone());
        let name = secrets.hidden(&format!("{method} {url}"));
        let (settings, refused, admitted) =
            (settings(service)?, service.refused.clone(), service.admitted.clone());
        let target =
            Self { name, settings, key, hosts, port, refused, admitted, secrets, url, method, headers, body };
        target.check(&service.launch)?;
        target.outgoing(1, &Identity { number: 0, name: "a".into() })?;
        Ok(target)
    }

    fn check(&self, launch: &Launch) -> Result<(), String> {
        let values = self.headers.iter().map(|(_, value)| value);
        let has_template = values.chain([&self.url]).chain(&self.body).any(|text| text.contains(KEY));
        let is_fixed = |name: &HeaderName| {
            self.headers.iter().any(|(given, value)| given == name && !value.contains(KEY))
        };
        let statuses = || self.refused.iter().chain(&self.admitted);
        Err(match (&self.key, launch) {
            (_, Launch::AlreadyRunning) if self.port.is_none() => {
                format!(
                    "{PORT} needs a command that starts the service, after `--`; for one that is running, \
                     give its port"
                )
            }
            (_, Launch::InProcess(_)) if self.port.is_some() => format!("the URL's port must be {PORT}"),
            (_, Launch::Command(command)) if command.is_empty() => "the command is empty".into(),
            _ if self.port == Some(0) => format!("the URL's port is 0; for a free one, write {PORT}"),
            (Key::Address, _) if self.hosts[0].is_ipv6() => {
                "the key `address` needs an IPv4 URL, since IPv6 has only one loopback address".into()
            }
            (Key::Template, _) if !has_template => {
                format!("the key `template` needs {KEY} in the URL, a header or the body")
            }
            (Key::Address | Key::ForwardedFor | Key::None, _) if has_template => {
                format!("{KEY} needs the key `template`")
            }
            (Key::Header(name), _) if is_fixed(name) => {
                format!("the header {name} is the key, so its value needs {KEY} in it")
            }
            (Key::ForwardedFor, _) if is_fixed(&FORWARDED_FOR) => {
                "the header x-forwarded-for is the key, so leave it out".into()
            }
            _ if self.refused.is_empty() => "no status is a refusal".into(),
            _ if statuses().any(|status| !(200..600).contains(status)) => {
                "a status must be from 200 to 599".into()
            }
            _ if self.refused.iter().any(|it| self.admitted.contains(it)) => {
                "a status cannot be both a refusal and an admission".into()
            }
            _ => return Ok(()),
        })
    }

    pub(super) fn outgoing(&self, port: u16, who: &Identity) -> Result<Outgoing, String> {
        // Whatever a scenario's key holds, it stays one word of a header, a URL or a body.
        let name = utf8_percent_encode(&who.name, NON_ALPHANUMERIC).to_string();
        let mut url = parse(&self.url, port, &name)
            .map_err(|error| format!("a key does not fit in the URL: {error}"))?;
        if let Key::Query(field) = &self.key {
            let others = Vec::from_iter(url.query_pairs().into_owned().filter(|(other, _)| other != field));
            url.query_pairs_mut().clear().extend_pairs(others).append_pair(field, &who.name);
        }
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let mut request = Request::builder().method(&self.method).uri(path);
        let has = |name: &HeaderName| self.headers.iter().any(|(given, _)| given == name);
        if !has(&HOST) {
            request = request.header(HOST, &url[Position::BeforeHost..Position::AfterPort]);
        }
        request = self
            .headers
            .iter()
            .fold(request, |request, (field, value)| request.header(field, value.replace(KEY, &name)));
        let (mut source, mut caller) = (None, String::new());
        match &self.key {
            Key::Address => caller = format!(" from {}", source.insert(address(127, who.number))),
            // Services pass over a private address there, as a proxy's. This block is public, and nothing is sent to it.
            Key::ForwardedFor => {
                caller = format!(" for {}", address(11, who.number));
                request = request.header(FORWARDED_FOR, address(11, who.number).to_string());
            }
            Key::Header(field) if !has(field) => {
                (caller, request) = (format!(" as {name}"), request.header(field, &name))
            }
            Key::Header(_) | Key::Template => caller = format!(" as {name}"),
            Key::Query(_) | Key::None => {}
        }
        let body = self.body.as_deref().unwrap_or_default().replace(KEY, &name);
        // Some servers refuse a POST that does not give its length, even if that is 0.
        if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            request = request.header(CONTENT_LENGTH, 0);
        }
        let request =
            request.body(body.into()).map_err(|error| format!("the request cannot be made: {error}"))?;
        let words =
            format!("{} {}{}", self.method, excerpt(&self.secrets.hidden(path), 80), excerpt(&caller, 60));
        Ok(Outgoing { request, source, words })
    }
}

/// One of 16 million hosts in a network. It avoids x.0.0.0/16, which services often exempt, and any .0 or .255.
fn address(network: u8, number: u32) -> Ipv4Addr {
    let (rest, host) = (number / 254, number % 254);
    Ipv4Addr::new(network, (1 + rest / 256 % 254) as u8, rest as u8, 1 + host as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(url: &str) -> Service {
        Service::new(url, 5, Duration::from_secs(60))
    }

    #[test]
    fn a_key_stays_one_word_wherever_it_goes() {
        let who = Identity { number: 0, name: "a\r\nX: \"&/é".into() };
        let sent = |service: Service| Target::new(&service).unwrap().outgoing(81, &who).unwrap().request;
        let escaped = "a%0D%0AX%3A%20%22%26%2F%C3%A9";
        assert_eq!(sent(service("http://localhost:81").key("header:K")).headers()["k"], escaped);
        assert_eq!(
            sent(service("http://localhost:81/u/{key}").key("template")).uri().path(),
            format!("/u/{escaped}")
        );
        let by_query = sent(service("http://localhost:81/?k=old&x=1").key("query:k"));
        assert_eq!(by_query.uri().query(), Some("x=1&k=a%0D%0AX%3A+%22%26%2F%C3%A9"));
    }

    #[test]
    fn neighbouring_callers_have_different_ordinary_addresses() {
        let addresses =
            std::collections::BTreeSet::from_iter((0..200_000).map(|number| address(127, number)));
        assert_eq!(addresses.len(), 200_000);
        assert!(
            addresses
                .iter()
                .all(|it| it.is_loopback() && it.octets()[1] > 0 && (1..255).contains(&it.octets()[3]))
        );
    }
}
