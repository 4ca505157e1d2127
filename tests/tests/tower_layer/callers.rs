//! Which key a request is counted under.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderValue, Request};
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{Decision, Error, ErrorKind, Failsafe, Limiter, Policy};

use crate::support::{ONE_A_MINUTE, from, layer, send};

struct Noting(Arc<Mutex<String>>);

impl Limiter for Noting {
    fn check(&self, key: &str, _: &Policy) -> Result<Decision, Error> {
        *self.0.lock().unwrap() = key.to_owned();
        Ok(Decision::Allowed)
    }
}

/// The key that reaches the limiter, for a request from `peer` with these header lines.
async fn key(
    set: impl Fn(RateLimitLayer) -> RateLimitLayer,
    peer: &str,
    name: &'static str,
    lines: &[&[u8]],
) -> String {
    let (noted, mut request) = (Arc::default(), from(peer));
    for line in lines {
        request.headers_mut().append(name, HeaderValue::from_bytes(line).unwrap());
    }
    let layer = set(RateLimitLayer::new("api", Failsafe::closed(Noting(Arc::clone(&noted))), ONE_A_MINUTE));
    assert_eq!(send(&layer, request).await, "200");
    noted.lock().unwrap().clone()
}

#[tokio::test]
async fn the_default_is_the_peers_address_without_its_port_whatever_the_headers_say() {
    let cases = [
        ("192.0.2.10:1000", "api@192.0.2.10"),
        ("255.0.100.9:2000", "api@255.0.100.9"),
        ("[::ffff:192.0.2.10]:3000", "api@192.0.2.10"),
        ("[2001:db8:0:1:aaaa::1%3]:1000", "api@2001:db8:0:1::/64"),
    ];
    for (peer, expected) in cases {
        assert_eq!(key(|layer| layer, peer, "x-forwarded-for", &[b"198.51.100.1"]).await, expected);
    }
    for (bits, expected) in [(48, "api@2001:db8::/48"), (200, "api@2001:db8:0:1::7/128")] {
        assert_eq!(key(|layer| layer.ipv6_prefix(bits), "[2001:db8:0:1::7]:1", "none", &[]).await, expected);
    }
}

#[tokio::test]
async fn a_forwarded_address_is_believed_only_from_a_named_proxy() {
    let behind =
        |layer: RateLimitLayer| layer.behind_proxies("X-Forwarded-For", ["10.0.0.0/8", "::1"]).unwrap();
    let cases: [(&str, &[&[u8]], &str); 13] = [
        ("192.0.2.1:1", &[b"198.51.100.1"], "192.0.2.1"),
        ("10.0.0.1:1", &[], "10.0.0.1"),
        ("10.0.0.1:1", &[b"198.51.100.1"], "198.51.100.1"),
        ("[::ffff:10.0.0.1]:1", &[b"::ffff:198.51.100.1"], "198.51.100.1"),
        ("[::1]:1", &[b"198.51.100.1:4711"], "198.51.100.1"),
        ("10.0.0.1:1", &[b"[2001:db8::1]:4711"], "2001:db8::/64"),
        ("10.0.0.1:1", &[b"203.0.113.6, 198.51.100.1,10.0.0.2 , "], "198.51.100.1"),
        ("10.0.0.1:1", &[b"203.0.113.6", b"198.51.100.1", b"10.0.0.2"], "198.51.100.1"),
        ("10.0.0.1:1", &[b"\xff\"junk, 198.51.100.1"], "198.51.100.1"),
        ("10.0.0.1:1", &[b"10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ("10.0.0.1:1", &[b"203.0.113.6, unknown"], "10.0.0.1"),
        ("10.0.0.1:1", &[b"203.0.113.6, unknown, 10.0.0.2"], "10.0.0.2"),
        ("10.0.0.1:1", &[b""], "10.0.0.1"),
    ];
    for (peer, lines, client) in cases {
        assert_eq!(key(behind, peer, "x-forwarded-for", lines).await, format!("api@{client}"), "{lines:?}");
    }
    assert_eq!(key(behind, "10.0.0.1:1", "forwarded", &[b"for=198.51.100.1"]).await, "api@10.0.0.1");
}

#[tokio::test]
async fn quoted_text_in_the_standard_header_cannot_name_a_client() {
    let behind = |layer: RateLimitLayer| layer.behind_proxies("forwarded", ["10.0.0.0/8"]).unwrap();
    let cases = [
        ("for=203.0.113.6, proto=https;For=198.51.100.1;by=10.0.0.1, for=10.0.0.2", "198.51.100.1"),
        (r#"for="[2001:db8::1]:4711""#, "2001:db8::/64"),
        (r#"for="[2001:db8::1]""#, "2001:db8::/64"),
        (r#"for="198.51.100.1:_hidden""#, "198.51.100.1"),
        (r#"for="203.0.113.6, for=198.51.100.1"#, "198.51.100.1"),
        (r#"for=198.51.100.1;host="x,for=203.0.113.6;""#, "198.51.100.1"),
        (r#"for=198.51.100.1;host="x;for=203.0.113.6;\",for=203.0.113.6;\\""#, "198.51.100.1"),
        ("for=203.0.113.6, for=_hidden", "10.0.0.1"),
        ("for=203.0.113.6, proto=https", "10.0.0.1"),
    ];
    for (line, client) in cases {
        assert_eq!(
            key(behind, "10.0.0.1:1", "forwarded", &[line.as_bytes()]).await,
            format!("api@{client}"),
            "{line}"
        );
    }
}

#[test]
fn a_proxy_or_header_that_cannot_be_read_is_refused_by_name() {
    for (header, proxy, named) in
        [("x real ip", "::1", "x real ip"), ("via", "10.0.0.0/33", "/33"), ("via", "lb.internal", "lb.")]
    {
        let error = layer(ONE_A_MINUTE).behind_proxies(header, [proxy]).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidConfig && error.to_string().contains(named), "{error}");
    }
}

#[tokio::test]
async fn a_functions_key_is_kept_apart_from_addresses_and_folded_when_long() {
    let by_user = |layer: RateLimitLayer| {
        layer.key(|request| Some(request.headers.get("user")?.to_str().ok()?.to_owned()))
    };
    let key = async |lines: &[&[u8]]| key(by_user, "192.0.2.1:1", "user", lines).await;
    assert_eq!([key(&[b"192.0.2.1"]).await, key(&[]).await], ["api:192.0.2.1", "api@192.0.2.1"]);
    let long = [b'a', b'b'].map(|last| [vec![b'x'; 100_000], vec![last]].concat());
    let folded = [key(&[&long[0]]).await, key(&[&long[1]]).await];
    assert!(folded[0] != folded[1] && folded.iter().all(|key| key.len() == 71), "{folded:?}");
}

#[tokio::test]
async fn a_request_with_no_key_and_no_address_is_never_served() {
    let open = RateLimitLayer::new("api", Failsafe::open(crate::support::memory()), ONE_A_MINUTE);
    assert_eq!(send(&open, Request::new(())).await, "500");
    assert!(send(&open.key(|_| Some("all".into())), Request::new(())).await.starts_with("200"));
}
