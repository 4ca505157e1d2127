//! What can go wrong with one request, as data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Access;

/// What happens to one request. A fault that means nothing to a backend or a request is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Fault {
    /// The connection drops, before the request applies or after.
    Dropped {
        /// Whether the request took effect first.
        #[serde(default)]
        applied: bool,
    },
    /// The server reports a failure of its own. Redis does so only before applying.
    ServerError {
        /// The HTTP status.
        status: Status,
        /// Whether the request took effect first.
        #[serde(default)]
        applied: bool,
    },
    /// No reply comes, and the transport gives up after `ms`.
    Timeout {
        /// How long the transport waits.
        ms: u64,
        /// Whether the request took effect.
        #[serde(default)]
        applied: bool,
    },
    /// The transport gives up at once, and the request lands when more than `ms` have passed.
    LandsLate {
        /// How long the request stays on its way.
        ms: u64,
    },
    /// The request reaches the backend after `ms`.
    SlowRequest {
        /// How long the request stays on its way.
        ms: u64,
    },
    /// The request applies at once, and its reply arrives after `ms`.
    SlowReply {
        /// How long the reply stays on its way.
        ms: u64,
    },
    /// DynamoDB throttles the request.
    Throttle {
        /// The error's type.
        exception: Exception,
        /// Its reasons: one, several or none.
        #[serde(default)]
        reasons: Vec<Reason>,
    },
    /// DynamoDB fails a conditional write whatever the item holds, and returns the true item.
    ConditionFails,
    /// DynamoDB does not find the table.
    MissingTable,
    /// The numbers in the addressed DynamoDB item, its TTL aside, are spoilt just before the request.
    Malformed(Malformation),
    /// Redis forgets its cached scripts just before the request.
    FlushScripts,
    /// DynamoDB throttles one item of a transaction, and cancels the whole. SDKs do not retry this.
    TransactionThrottled {
        /// The code of that item's cancellation reason.
        code: ThrottleCode,
        /// Which item, counted from 0. Any number past the end means the last.
        #[serde(default)]
        item: u32,
    },
}

impl Fault {
    /// The throttle that one hot partition causes.
    pub fn key_range_throttle(access: Access) -> Self {
        let reasons = vec![Reason::table(access, Shortage::KeyRange)];
        Self::Throttle { exception: Exception::Throttling, reasons }
    }

    /// Whether this is a throttle with a reason that ends in `KeyRangeThroughputExceeded`.
    pub fn is_key_range_throttle(&self) -> bool {
        matches!(self, Self::Throttle { reasons, .. }
            if reasons.iter().any(|reason| reason.shortage == Shortage::KeyRange))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let when = |applied: &bool| if *applied { "after it applied" } else { "before it applied" };
        match self {
            Self::Dropped { applied } => write!(f, "connection dropped {}", when(applied)),
            Self::ServerError { status, applied } => write!(f, "{} {}", u16::from(*status), when(applied)),
            Self::Timeout { ms, applied } => write!(f, "time-out of {ms} ms {}", when(applied)),
            Self::LandsLate { ms } => write!(f, "time-out, then lands {ms} ms late"),
            Self::SlowRequest { ms } => write!(f, "request takes {ms} ms"),
            Self::SlowReply { ms } => write!(f, "reply takes {ms} ms"),
            Self::Throttle { exception, reasons } if reasons.is_empty() => {
                write!(f, "{} with no reason", exception.name())
            }
            Self::Throttle { exception, reasons } => {
                let reasons: Vec<String> = reasons.iter().map(Reason::to_string).collect();
                write!(f, "{} ({})", exception.name(), reasons.join(", "))
            }
            Self::TransactionThrottled { code, item } => {
                write!(f, "transaction cancelled ({} on item {item})", code.name())
            }
            Self::ConditionFails => f.write_str("condition forced to fail"),
            Self::MissingTable => f.write_str("table missing"),
            Self::Malformed(Malformation::Text) => f.write_str("stored numbers turned to text"),
            Self::Malformed(Malformation::Negative) => f.write_str("stored numbers made negative"),
            Self::Malformed(Malformation::Fraction) => f.write_str("stored numbers made fractions"),
            Self::FlushScripts => f.write_str("scripts flushed"),
        }
    }
}

/// The HTTP status of a server's own failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
#[non_exhaustive]
pub enum Status {
    /// 500.
    Internal,
    /// 503.
    Unavailable,
}

impl From<Status> for u16 {
    fn from(status: Status) -> Self {
        match status {
            Status::Internal => 500,
            Status::Unavailable => 503,
        }
    }
}

impl TryFrom<u16> for Status {
    type Error = String;

    fn try_from(status: u16) -> Result<Self, String> {
        match status {
            500 => Ok(Self::Internal),
            503 => Ok(Self::Unavailable),
            _ => Err(format!("unknown status {status}, expected 500 or 503")),
        }
    }
}

/// What a spoilt number becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Malformation {
    /// The string `"many"`.
    Text,
    /// The number -3.
    Negative,
    /// The number 0.5.
    Fraction,
}

impl Malformation {
    pub(crate) const TEXT: &str = "many";

    /// The number that takes a spoilt one's place, or `None` for [`Self::TEXT`].
    pub(crate) const fn number(self) -> Option<f64> {
        match self {
            Self::Text => None,
            Self::Negative => Some(-3.0),
            Self::Fraction => Some(0.5),
        }
    }
}

/// The three errors with which DynamoDB throttles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Exception {
    /// `ThrottlingException`.
    #[serde(rename = "ThrottlingException")]
    Throttling,
    /// `ProvisionedThroughputExceededException`.
    #[serde(rename = "ProvisionedThroughputExceededException")]
    ProvisionedThroughputExceeded,
    /// `RequestLimitExceeded`.
    RequestLimitExceeded,
}

impl Exception {
    /// All three.
    pub const ALL: &[Self] =
        &[Self::Throttling, Self::ProvisionedThroughputExceeded, Self::RequestLimitExceeded];

    /// The error code on the wire.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Throttling => "ThrottlingException",
            Self::ProvisionedThroughputExceeded => "ProvisionedThroughputExceededException",
            Self::RequestLimitExceeded => "RequestLimitExceeded",
        }
    }
}

/// The two codes with which a `TransactionCanceledException` says that an item was throttled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum ThrottleCode {
    /// On an on-demand table.
    ThrottlingError,
    /// On a provisioned table.
    ProvisionedThroughputExceeded,
}

impl ThrottleCode {
    /// Both.
    pub const ALL: &[Self] = &[Self::ThrottlingError, Self::ProvisionedThroughputExceeded];

    /// The code on the wire.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ThrottlingError => "ThrottlingError",
            Self::ProvisionedThroughputExceeded => "ProvisionedThroughputExceeded",
        }
    }
}

/// What ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Shortage {
    /// One partition's throughput.
    KeyRange,
    /// The provisioned capacity.
    Provisioned,
    /// The owner's ceiling on an on-demand table.
    MaxOnDemand,
    /// The account's quota.
    AccountLimit,
}

impl Shortage {
    /// All four.
    pub const ALL: &[Self] = &[Self::KeyRange, Self::Provisioned, Self::MaxOnDemand, Self::AccountLimit];

    /// How a reason with this shortage ends.
    pub const fn name(self) -> &'static str {
        match self {
            Self::KeyRange => "KeyRangeThroughputExceeded",
            Self::Provisioned => "ProvisionedThroughputExceeded",
            Self::MaxOnDemand => "MaxOnDemandThroughputExceeded",
            Self::AccountLimit => "AccountLimitExceeded",
        }
    }
}

/// One of the 16 throttling reasons, such as `TableWriteKeyRangeThroughputExceeded`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reason {
    index: bool,
    access: Access,
    shortage: Shortage,
}

impl Reason {
    /// A shortage on the table itself.
    pub const fn table(access: Access, shortage: Shortage) -> Self {
        Self { index: false, access, shortage }
    }

    /// A shortage on one of its indexes.
    pub const fn index(access: Access, shortage: Shortage) -> Self {
        Self { index: true, access, shortage }
    }

    /// All 16.
    pub fn all() -> impl Iterator<Item = Self> {
        Shortage::ALL.iter().flat_map(|&shortage| {
            [Access::Write, Access::Read]
                .into_iter()
                .flat_map(move |access| [Self::table(access, shortage), Self::index(access, shortage)])
        })
    }

    /// Whether the shortage is on an index.
    pub const fn is_index(self) -> bool {
        self.index
    }

    /// What ran out.
    pub const fn shortage(self) -> Shortage {
        self.shortage
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = if self.index { "Index" } else { "Table" };
        let access = if self.access == Access::Read { "Read" } else { "Write" };
        write!(f, "{resource}{access}{}", self.shortage.name())
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.to_string()
    }
}

impl TryFrom<String> for Reason {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::all().find(|reason| reason.to_string() == name).ok_or_else(|| {
            let endings: Vec<&str> = Shortage::ALL.iter().map(|shortage| shortage.name()).collect();
            format!(
                "unknown reason {name:?}, expected Table or Index, then Read or Write, then one of {}",
                endings.join(", ")
            )
        })
    }
}

#[cfg(feature = "schema")]
mod schema {
    use std::borrow::Cow;

    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    use super::{Reason, Status};

    impl JsonSchema for Status {
        fn schema_name() -> Cow<'static, str> {
            "Status".into()
        }

        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            json_schema!({"enum": [500, 503]})
        }
    }

    impl JsonSchema for Reason {
        fn schema_name() -> Cow<'static, str> {
            "Reason".into()
        }

        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            json_schema!({"enum": Self::all().collect::<Vec<_>>()})
        }
    }
}
