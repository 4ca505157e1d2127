//! Refuses an oversized request before it is parsed, which takes a kilobyte for each value in it.
//!
//! One pass weighs the body and keeps none of it. No weight is more than DynamoDB's own, so dynoxide
//! still draws the exact line.

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::wire::decode;

const MAX_ITEM_BYTES: usize = 400 << 10;
const MAX_EXPRESSION_BYTES: usize = 4 << 10;
const MAX_SUBSTITUTION_BYTES: usize = 2 << 20;
const MAX_TRANSACTION_BYTES: usize = 4 << 20;
const MAX_BATCH_WRITES: usize = 25;
const MAX_ACTIONS: usize = 100;
/// The mock's own limit, on each item and on the rest of a request. It stops what weighs nothing.
const MAX_JSON_VALUES: usize = 500_000;

pub(super) fn check(body: &[u8]) -> dynoxide::Result<()> {
    struct Weighed;

    impl<'de> Deserialize<'de> for Weighed {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            Place::Request.deserialize(input)?.check_values().map(|()| Self)
        }
    }

    if body.len() <= MAX_ITEM_BYTES { Ok(()) } else { decode::<Weighed>(body).map(drop) }
}

/// Where in a request a JSON value stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A request, or one action of a batch or a transaction.
    Request,
    /// Actions, up to so many.
    Actions(usize),
    /// A batch's actions, by table.
    Tables,
    /// Attribute values by name.
    Attributes,
    /// An attribute value, which is a type and its contents.
    Typed,
    List,
    Number,
    Binary,
    Other,
}

impl Place {
    fn of_member(self, name: &str) -> Self {
        match (self, name) {
            (Self::Request, "Item" | "ExpressionAttributeValues") | (Self::Typed, "M") => Self::Attributes,
            (Self::Request, "RequestItems") => Self::Tables,
            (Self::Request, "TransactItems") | (Self::Actions(_), "Keys") => Self::Actions(MAX_ACTIONS),
            (Self::Request, "Put" | "Update" | "Delete" | "ConditionCheck" | "Get" | "PutRequest") => self,
            (Self::Tables, _) => Self::Actions(MAX_BATCH_WRITES),
            (Self::Attributes, _) => Self::Typed,
            (Self::Typed, "L") => Self::List,
            (Self::Typed, "N" | "NS") => Self::Number,
            (Self::Typed, "B" | "BS") => Self::Binary,
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
struct Weight {
    /// For a request, those of its items alone.
    bytes: usize,
    /// For a request, those outside its items.
    values: usize,
}

fn refuse_if<E: Error>(too_much: bool, why: impl fmt::Display) -> Result<(), E> {
    if too_much { Err(E::custom(format_args!("VALIDATION:{why}"))) } else { Ok(()) }
}

impl Weight {
    fn scalar(bytes: usize) -> Self {
        Self { bytes, values: 1 }
    }

    fn add(&mut self, part: &Self, overhead: usize) {
        self.bytes += part.bytes + overhead;
        self.values += part.values;
    }

    fn check_values<E: Error>(&self) -> Result<(), E> {
        let why =
            format_args!("ratetwin's mock takes {MAX_JSON_VALUES} JSON values at most, in an item or beside");
        refuse_if(self.values > MAX_JSON_VALUES, why)
    }

    /// Checks a member of a request, and gives what it adds to the request's weight.
    fn as_member<E: Error>(&self, name: &str) -> Result<Self, E> {
        match name {
            "Item" => {
                refuse_if(self.bytes > MAX_ITEM_BYTES, "Item size has exceeded the maximum allowed size")?;
                return self.check_values().map(|()| Self::scalar(self.bytes));
            }
            "Put" => return Ok(Self { ..*self }),
            "TransactItems" => {
                refuse_if(
                    self.bytes > MAX_TRANSACTION_BYTES,
                    "Transaction request cannot be larger than 4 MB",
                )?;
            }
            "ExpressionAttributeNames" | "ExpressionAttributeValues" => {
                refuse_if(self.bytes > MAX_SUBSTITUTION_BYTES, format_args!("{name} exceeds max size"))?;
            }
            _ if name.ends_with("Expression") => {
                let why =
                    format_args!("Invalid {name}: Expression size has exceeded the maximum allowed size;");
                refuse_if(self.bytes > MAX_EXPRESSION_BYTES, why)?;
            }
            _ => {}
        }
        Ok(Self { bytes: 0, values: self.values })
    }
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = Weight;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Weight, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Place {
    type Value = Weight;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Weight, A::Error> {
        let mut weight = Weight::scalar(0);
        while let Some(name) = members.next_key::<String>()? {
            let member = members.next_value_seed(self.of_member(&name))?;
            match self {
                Self::Request => weight.add(&member.as_member(&name)?, 0),
                Self::Attributes => weight.add(&member, name.len()),
                _ => weight.add(&member, 0),
            }
        }
        Ok(weight)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Weight, A::Error> {
        let (place, most) = match self {
            Self::Actions(most) => (Self::Request, most),
            Self::List => (Self::Typed, usize::MAX),
            Self::Number | Self::Binary => (self, usize::MAX),
            _ => (Self::Other, usize::MAX),
        };
        let (mut weight, mut length) = (Weight::scalar(0), 0);
        while let Some(element) = elements.next_element_seed(place)? {
            weight.add(&element, usize::from(self == Self::List));
            length += 1;
            refuse_if(length > most, format_args!("Member must have length less than or equal to {most}"))?;
        }
        Ok(weight)
    }

    fn visit_str<E>(self, text: &str) -> Result<Weight, E> {
        Ok(Weight::scalar(match self {
            // A byte, and one for each two significant digits.
            Self::Number => {
                let digits = text.split(['e', 'E']).next().unwrap_or(text).trim_matches(['-', '+', '.', '0']);
                1 + digits.bytes().filter(u8::is_ascii_digit).count().div_ceil(2)
            }
            Self::Binary => text.trim_end_matches('=').len() * 3 / 4,
            _ => text.len(),
        }))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Weight, E> {
        Ok(Weight::scalar(1))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Weight, E> {
        Ok(Weight::scalar(0))
    }

    fn visit_u64<E>(self, _: u64) -> Result<Weight, E> {
        Ok(Weight::scalar(0))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Weight, E> {
        Ok(Weight::scalar(0))
    }

    fn visit_unit<E>(self) -> Result<Weight, E> {
        Ok(Weight::scalar(0))
    }
}
