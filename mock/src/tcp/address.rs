//! Reading a server's address, and refusing any that is not on loopback.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::TcpError;

const LONGEST_SHOWN: usize = 100;

/// The addresses to try, in order. No name is looked up, since a resolver could answer with any host.
pub(super) fn on_loopback(server: &str) -> Result<Vec<SocketAddr>, TcpError> {
    let local_port = server.split_once(':').filter(|(host, _)| host.eq_ignore_ascii_case("localhost"));
    let addresses = match (local_port.and_then(|(_, port)| port.parse().ok()), server.parse::<SocketAddr>()) {
        (Some(port), _) => vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()],
        (_, Ok(address)) => vec![SocketAddr::new(address.ip().to_canonical(), address.port())],
        _ => Vec::new(),
    };
    let why = match addresses.first() {
        None => "is not a loopback address with a port, and no name but localhost is known",
        Some(address) if !address.ip().is_loopback() => {
            "is not on loopback, and faults are for no shared server"
        }
        Some(address) if address.port() == 0 => "has no port to connect to",
        Some(_) => return Ok(addresses),
    };
    // A connection string may hold a password.
    let is_plain = |mark: char| mark.is_ascii_alphanumeric() || ".:-[]".contains(mark);
    let is_shown = server.len() <= LONGEST_SHOWN && server.chars().all(is_plain);
    let shown = if is_shown { format!(" \"{server}\"") } else { String::new() };
    Err(TcpError(format!(
        "the server{shown} {why}; name one like \"127.0.0.1:5432\", \"[::1]:5432\" or \"localhost:5432\""
    )))
}

#[cfg(test)]
mod tests {
    use super::on_loopback;

    fn parsed(server: &str) -> Result<String, String> {
        let addresses = on_loopback(server).map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(addresses.iter().map(ToString::to_string)).join(" "))
    }

    #[test]
    fn every_spelling_of_loopback_is_taken() {
        for (server, addresses) in [
            ("127.0.0.1:5432", "127.0.0.1:5432"),
            ("127.255.0.9:1", "127.255.0.9:1"),
            ("[::1]:65535", "[::1]:65535"),
            ("[::ffff:127.0.0.2]:7", "127.0.0.2:7"),
            ("LocalHost:7", "127.0.0.1:7 [::1]:7"),
        ] {
            assert_eq!(parsed(server).as_deref(), Ok(addresses));
        }
    }

    #[test]
    fn all_else_is_refused_with_the_reason() {
        let elsewhere = ["0.0.0.0:7", "[::]:7", "192.0.2.1:7", "128.0.0.1:7", "[::ffff:192.0.2.1]:7"];
        let look_alikes = ["[::127.0.0.1]:7", "[2001:db8::1]:7", "126.255.255.255:7"];
        let names = ["db.invalid:7", "localhost.invalid:7", "127.0.0.1.invalid:7", "localhost.:7"];
        let misspelt = ["", "127.0.0.1", "localhost", "localhost:65536", "127.1:7", "0177.0.0.1:7", "::1:7"];
        for (servers, why) in [
            (&[&elsewhere[..], &look_alikes].concat(), "is not on loopback"),
            (&[&names[..], &misspelt].concat(), "is not a loopback address with a port"),
            (&vec!["127.0.0.1:0", "localhost:0"], "has no port"),
        ] {
            for server in servers {
                let refusal = parsed(server).unwrap_err();
                assert!(refusal.starts_with(&format!("the server \"{server}\" {why}")), "{refusal}");
            }
        }
    }

    #[test]
    fn a_refusal_does_not_repeat_a_password() {
        for server in ["postgres://me:hunter2@127.0.0.1:5432/db", "host=localhost password=hunter2"] {
            assert!(!parsed(server).unwrap_err().contains("hunter2"));
        }
    }
}
