//! Generates fault-free requests, valid and not, on one table.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::pick;

pub(crate) const TABLE: &str = "things";

pub(crate) fn create_table() -> Value {
    json!({
        "TableName": TABLE,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}, {"AttributeName": "slot", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}, {"AttributeName": "slot", "AttributeType": "N"}],
    })
}

/// An operation and its body.
pub(crate) fn generate(rng: &mut Rng) -> (&'static str, Value) {
    Draft { rng, names: Map::new(), values: Map::new() }.request()
}

/// A request in the making, with the placeholders that its expressions have used.
struct Draft<'a> {
    rng: &'a mut Rng,
    names: Map<String, Value>,
    values: Map<String, Value>,
}

impl Draft<'_> {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn number(&mut self) -> Value {
        json!({"N": pick(self.rng, &["0", "1", "1", "2", "3", "5", "-1", "0.5", "1.50", "1e3", "18446744073709551616"])})
    }

    fn text(&mut self) -> Value {
        json!({"S": pick(self.rng, &["a", "ab", "b", "é#1"])})
    }

    fn set(&mut self) -> Value {
        json!({"SS": pick(self.rng, &[&["a"][..], &["b", "a"], &["c"]])})
    }

    fn list(&mut self) -> Value {
        json!({"L": [self.number(), self.text()]})
    }

    fn map(&mut self) -> Value {
        json!({"M": {"inner": self.number()}})
    }

    fn any(&mut self) -> Value {
        match self.rng.u8(..8) {
            0 => self.text(),
            1 => self.set(),
            2 => pick(self.rng, &[json!({"BOOL": true}), json!({"NULL": true}), json!({"B": "AP8="})]),
            _ => self.number(),
        }
    }

    fn key(&mut self) -> Value {
        match self.rng.u8(..80) {
            0 => json!({"id": self.text()}),
            1 => json!({"id": self.number(), "slot": self.number()}),
            2 => json!({"id": {"S": "k".repeat(pick(self.rng, &[0, 2048, 2049]))}, "slot": {"N": "1"}}),
            _ => json!({"id": self.text(), "slot": {"N": pick(self.rng, &["1", "1.0", "2", "10"])}}),
        }
    }

    fn item(&mut self) -> Value {
        let mut item = self.key();
        let attributes = [
            ("count", self.number()),
            ("other", self.any()),
            ("tags", self.set()),
            ("log", self.list()),
            ("nest", self.map()),
        ];
        for (name, value) in attributes {
            if !self.one_in(4) {
                item[name] = value;
            }
        }
        item
    }

    /// A placeholder for `name`, or now and then the name itself, which may be a reserved word.
    fn name(&mut self, name: &str) -> String {
        if self.one_in(40) {
            return name.to_owned();
        }
        self.names.insert(format!("#{name}"), name.into());
        format!("#{name}")
    }

    fn path(&mut self) -> String {
        match self.rng.u8(..5) {
            0 => format!("{}.{}", self.name("nest"), self.name("inner")),
            1 => format!("{}[0]", self.name("log")),
            2 => self.name("other"),
            _ => self.name("count"),
        }
    }

    /// A placeholder for a new value, which now and then is left undefined.
    fn value(&mut self, make: fn(&mut Self) -> Value) -> String {
        if self.one_in(150) {
            return ":undefined".into();
        }
        let (placeholder, value) = (format!(":v{}", self.values.len()), make(self));
        self.values.insert(placeholder.clone(), value);
        placeholder
    }

    fn condition(&mut self, depth: u8) -> String {
        let comparison = pick(self.rng, &["=", "<>", "<", "<=", ">", ">="]);
        match self.rng.u8(..if depth == 0 { 10 } else { 16 }) {
            0 => format!("attribute_exists({})", self.path()),
            1 | 2 => format!("attribute_not_exists({})", self.path()),
            3 => format!(
                "{} BETWEEN {} AND {}",
                self.path(),
                self.value(Self::number),
                self.value(Self::number)
            ),
            4 => format!("{} IN ({}, {})", self.path(), self.value(Self::any), self.value(Self::any)),
            5 => format!("contains({}, {})", self.name("tags"), self.value(Self::text)),
            6 => format!("begins_with({}, {})", self.name("other"), self.value(Self::text)),
            7 => format!("size({}) {comparison} {}", self.name("tags"), self.value(Self::number)),
            8 | 9 => format!("{} {comparison} {}", self.path(), self.value(Self::number)),
            10 => format!("NOT ({})", self.condition(depth - 1)),
            11 | 12 => format!("({}) AND {}", self.condition(depth - 1), self.condition(depth - 1)),
            _ => format!("{} OR {}", self.condition(depth - 1), self.condition(depth - 1)),
        }
    }

    fn action(&mut self) -> (&'static str, String) {
        let sign = pick(self.rng, &["+", "-"]);
        match self.rng.u8(..12) {
            0..=2 => ("ADD", format!("{} {}", self.name("count"), self.value(Self::number))),
            3 => (
                pick(self.rng, &["ADD", "DELETE"]),
                format!("{} {}", self.name("tags"), self.value(Self::set)),
            ),
            4 => ("REMOVE", self.path()),
            5 => ("SET", format!("{0} = {0} {sign} {1}", self.path(), self.value(Self::number))),
            6 => ("SET", format!("{0} = list_append({0}, {1})", self.name("log"), self.value(Self::list))),
            7 => ("SET", format!("{0} = if_not_exists({0}, {1})", self.path(), self.value(Self::any))),
            8 => {
                let (path, start, step) = (self.path(), self.value(Self::number), self.value(Self::number));
                ("SET", format!("{path} = if_not_exists({path}, {start}) {sign} {step}"))
            }
            9 if self.one_in(5) => ("SET", format!("{} = {}", self.name("slot"), self.value(Self::number))),
            _ => ("SET", format!("{} = {}", self.path(), self.value(Self::any))),
        }
    }

    fn update(&mut self) -> String {
        let first = self.action();
        match self.rng.bool().then(|| self.action()) {
            Some(second) if second.0 == first.0 => format!("{} {}, {}", first.0, first.1, second.1),
            Some(second) => format!("{} {} {} {}", first.0, first.1, second.0, second.1),
            None => format!("{} {}", first.0, first.1),
        }
    }

    fn query(&mut self) -> Value {
        let mut terms = format!("{} = {}", self.name("id"), self.value(Self::text));
        if self.rng.bool() {
            let comparison = pick(self.rng, &["=", "<", "<=", ">", ">="]);
            terms += &format!(" AND {} {comparison} {}", self.name("slot"), self.value(Self::number));
        }
        json!({"KeyConditionExpression": terms, "ScanIndexForward": self.rng.bool(), "Limit": pick(self.rng, &[1, 2, 100])})
    }

    fn request(mut self) -> (&'static str, Value) {
        let returned = pick(self.rng, &["NONE", "ALL_OLD", "ALL_NEW", "UPDATED_OLD", "UPDATED_NEW"]);
        let old = pick(self.rng, &["NONE", "ALL_OLD"]);
        let (operation, mut body) = match self.rng.u8(..20) {
            0 => {
                let writes =
                    json!([{"PutRequest": {"Item": self.item()}}, {"DeleteRequest": {"Key": self.key()}}]);
                return ("BatchWriteItem", json!({"RequestItems": {TABLE: writes}}));
            }
            1 => {
                return (
                    "BatchGetItem",
                    json!({"RequestItems": {TABLE: {"Keys": [self.key(), self.key()]}}}),
                );
            }
            2 => ("Scan", json!({})),
            3 | 4 => ("Query", self.query()),
            5 | 6 => ("GetItem", json!({"Key": self.key(), "ConsistentRead": self.rng.bool()})),
            7 => ("DeleteItem", json!({"Key": self.key(), "ReturnValues": old})),
            8..=10 => ("PutItem", json!({"Item": self.item(), "ReturnValues": old})),
            _ => (
                "UpdateItem",
                json!({"Key": self.key(), "UpdateExpression": self.update(), "ReturnValues": returned}),
            ),
        };
        body["TableName"] = if self.one_in(100) { "absent" } else { TABLE }.into();
        if self.rng.bool() {
            let (member, expression) = match operation {
                "GetItem" => ("ProjectionExpression", self.path()),
                "Query" | "Scan" => ("FilterExpression", self.condition(2)),
                _ => ("ConditionExpression", self.condition(2)),
            };
            body[member] = expression.into();
        }
        if operation != "GetItem" && self.one_in(60) {
            self.value(Self::any);
        }
        for (member, placeholders) in
            [("ExpressionAttributeNames", self.names), ("ExpressionAttributeValues", self.values)]
        {
            if !placeholders.is_empty() {
                body[member] = placeholders.into();
            }
        }
        (operation, body)
    }
}
