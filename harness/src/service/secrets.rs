//! Keeping the user's credentials out of all that is shown or saved.

use super::Service;

/// Any other header may carry a credential, whatever it is called.
const HARMLESS_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "connection",
    "content-type",
    "host",
    "origin",
    "user-agent",
    "x-forwarded-for",
    "x-forwarded-proto",
    "x-requested-with",
];
const SECRET_WORDS: &[&str] = &["pass", "pwd", "secret", "token", "credential"];
/// A shorter piece of text would turn up by chance, in a status or a count.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_PIECE: usize = 8;

pub(super) fn is_secret_header(name: &str) -> bool {
    !HARMLESS_HEADERS.iter().any(|harmless| name.trim().eq_ignore_ascii_case(harmless))
}

pub(super) fn is_secret_body(body: &str) -> bool {
    let body = body.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| body.contains(word))
}

/// The text that a service might log or send back, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(service: &Service) -> Self {
        let headers =
            service.headers.iter().filter(|(name, _)| is_secret_header(name)).map(|(_, value)| value);
        let mut secrets = Vec::new();
        for value in headers.chain(service.body.iter().filter(|body| is_secret_body(body))) {
            // A token may be logged without its scheme, and a cookie or a password without its name.
            let pieces = value.split([' ', ';', ',', '=', '&', '"', ':', '{', '}']);
            let last = pieces.clone().rfind(|piece| !piece.is_empty()).filter(|&piece| piece != "key");
            let whole = [value.trim()].into_iter().chain(last).filter(|text| text.len() >= SHORTEST_SECRET);
            secrets
                .extend(whole.chain(pieces.filter(|piece| piece.len() >= SHORTEST_PIECE)).map(String::from));
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub(super) fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub(super) fn hidden(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
    }
}
