//! Where a URL leads, which must be loopback.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use crate::text::excerpt;

pub(super) const PORT: &str = "{port}";
pub(super) const KEY: &str = "{key}";

/// No name is looked up, so none can lead off this machine.
fn loopback_hosts(url: &Url) -> Result<Vec<IpAddr>, String> {
    let address = match url.host() {
        Some(Host::Domain(name)) if name == "localhost" || name.ends_with(".localhost") => {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        Some(Host::Ipv4(address)) => Some(address.into()),
        Some(Host::Ipv6(address)) => Some(address.to_canonical()),
        _ => None,
    };
    address.filter(IpAddr::is_loopback).map(|address| vec![address]).ok_or_else(|| {
        format!(
            "the URL's host is {}, and must be on loopback (127.0.0.1, [::1] or localhost), since a check \
             sends floods",
            excerpt(url.host_str().unwrap_or_default(), 100)
        )
    })
}

pub(super) fn parse(url: &str, port: u16, name: &str) -> Result<Url, url::ParseError> {
    Url::parse(&url.replace(PORT, &port.to_string()).replace(KEY, name))
}

/// Its hosts, and its port unless that is left to ratetwin.
pub(super) fn locate(url: &str) -> Result<(Vec<IpAddr>, Option<u16>), String> {
    let example = "such as http://127.0.0.1:3000/login";
    let parsed = |port, name| {
        parse(url, port, name).map_err(|error| format!("the URL must be one {example}: {error}"))
    };
    let (one, other) = (parsed(1, "a")?, parsed(2, "b")?);
    match one.scheme() {
        "http" => {}
        "https" => {
            return Err("the URL must be plain http; check the service behind whatever adds TLS".into());
        }
        _ => return Err(format!("the URL must start with http://, {example}")),
    }
    let hosts = loopback_hosts(&one)?;
    if !one.username().is_empty() || one.password().is_some() {
        return Err("the URL may hold no user or password; send an Authorization header".into());
    }
    if loopback_hosts(&other)? != hosts
        || (url.contains(PORT) && one.port() != other.port() && one.port() != Some(1))
    {
        return Err(format!("{PORT} must be the URL's whole port"));
    }
    Ok((hosts, one.port_or_known_default().filter(|_| one.port() == other.port())))
}

/// These are only parsed: no socket is opened, and no name looked up.
#[test]
fn only_a_url_on_loopback_is_taken() {
    for host in [
        "127.0.0.1",
        "127.8.9.1",
        "127.1",
        "localhost",
        "LOCALHOST",
        "api.localhost",
        "[::1]",
        "[::ffff:127.0.0.1]",
    ] {
        let (hosts, port) = locate(&format!("http://{host}:81/")).unwrap();
        assert!(hosts.iter().all(IpAddr::is_loopback) && port == Some(81), "{host}");
    }
    for host in [
        "example.com",
        "0.0.0.0",
        "[::]",
        "10.0.0.1",
        "192.0.2.1",
        "[::ffff:192.0.2.1]",
        "127.0.0.1.example.com",
        "localhost.example.com",
        "notlocalhost",
        "127.0.0.1@example.com",
        "localhost:80@example.com",
        "example.com#@127.0.0.1",
        "example.com\\@127.0.0.1",
        "{key}",
        "{port}.0.0.1",
    ] {
        assert!(locate(&format!("http://{host}/")).unwrap_err().contains("must be on loopback"), "{host}");
    }
    assert!(locate("http://127.0.0.{port}/").is_err() && locate("http://127.0.0.1:8{port}/").is_err());
}
