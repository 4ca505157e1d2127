//! Reads a list of objects and checks each as it ends, so that a failure points at that object's line.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub(super) fn checked_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    mut check: impl FnMut(&T) -> Result<(), String>,
) -> Result<Vec<T>, D::Error> {
    input.deserialize_seq(List(&mut check))
}

type Check<'a, T> = &'a mut dyn FnMut(&T) -> Result<(), String>;

struct List<'a, T>(Check<'a, T>);

struct Element<'a, T>(Check<'a, T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(Element(&mut *self.0)).transpose()).collect()
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Element<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<T, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Element<'_, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<T, A::Error> {
        let element = T::deserialize(MapAccessDeserializer::new(members))?;
        self.0(&element).map_err(A::Error::custom)?;
        Ok(element)
    }
}
