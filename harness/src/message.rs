//! What passed between ratetwin and a service in one call. No text here holds a secret or a control character.
#![cfg_attr(not(feature = "http"), allow(dead_code))]

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    /// Such as `GET /login from 127.3.0.9`.
    pub(crate) request: String,
    /// Whether it went on the connection of the call before it.
    pub(crate) is_kept: bool,
    pub(crate) ending: Ending,
    /// The reply's fields that were judged, by name.
    pub(crate) fields: Vec<(&'static str, String)>,
    pub(crate) defects: Vec<Defect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Status(u16),
    /// The service closed the connection with no reply.
    Closed,
    /// The reply had this status, and its body never ended.
    Endless(u16),
    /// There was no reply, or none that was HTTP.
    Nothing,
}

/// What a field speaks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Limit,
    Remaining,
    Wait,
}

/// What is wrong with a field, whatever the calls before it were.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Defect {
    Malformed { field: &'static str, meaning: Meaning, expected: &'static str },
    OtherLimit { field: &'static str, said: u64 },
}

impl Message {
    pub(crate) fn field(&self, name: &str) -> &str {
        self.fields.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    /// Such as "429, Retry-After: 60".
    pub(crate) fn reply(&self) -> Vec<String> {
        let ending = match self.ending {
            Ending::Status(status) => status.to_string(),
            Ending::Closed => "closed with no reply".into(),
            Ending::Endless(status) => format!("{status}, with a body that does not end"),
            Ending::Nothing => "no reply".into(),
        };
        [ending]
            .into_iter()
            .chain(self.fields.iter().map(|(name, value)| format!("{name}: {value}")))
            .collect()
    }
}
