//! The operations on tables.

use std::sync::Arc;

use dynoxide::actions::create_table::CreateTableRequest;
use serde_json::Value;

use super::WireEngine;
use super::shortcut::Shortcuts;
use crate::Moment;
use crate::dynamodb::limits;
use crate::dynamodb::wire::{Reply, decode};
use crate::engine::Engine;

impl WireEngine {
    pub(in crate::dynamodb) fn keep_house(&mut self, operation: &str, body: &[u8], now: Moment) -> Reply {
        match self.run_on_table(operation, body, now).transpose() {
            Some(result) => Reply::of(result),
            None => Reply::error(
                400,
                "com.amazon.coral.service#UnknownOperationException",
                &format!("ratetwin's DynamoDB mock does not have the operation {operation:?}"),
            ),
        }
    }

    fn run_on_table(&mut self, operation: &str, body: &[u8], now: Moment) -> dynoxide::Result<Option<Value>> {
        limits::check(body)?;
        if operation == "CreateTable" {
            let name = decode::<CreateTableRequest>(body)?.table_name;
            if self.catalog.get(&name).is_some_and(|table| table.left_over) {
                self.store.drop_table(&name);
                self.catalog.remove(&name);
            }
        }
        let Some(mut reply) = self.store.call(operation, body)? else { return Ok(None) };
        let name = reply["TableDescription"]["TableName"].as_str().unwrap_or_default().to_owned();
        match operation {
            "CreateTable" => {
                self.catalog.add(&name, &reply["TableDescription"]);
                // What was valid on a table of this name may not be on the new one.
                self.shortcuts = Shortcuts::default();
            }
            "DeleteTable" => {
                self.catalog.remove(&name);
                self.ledger.forget(|record| *record.table == *name);
            }
            "UpdateTimeToLive" => self.set_ttl(&decode(body)?, now),
            _ => {}
        }
        settle(&mut reply);
        Ok(Some(reply))
    }

    fn set_ttl(&mut self, request: &Value, now: Moment) {
        let name = request["TableName"].as_str().unwrap_or_default();
        let Some(table) = self.catalog.get_mut(name) else { return };
        let ttl = &request["TimeToLiveSpecification"];
        table.ttl_attribute =
            ttl["AttributeName"].as_str().filter(|_| ttl["Enabled"] == true).map(str::to_owned);
        let records = self.ledger.iter().filter(|(_, record)| *record.table == *name);
        let expiries: Vec<_> =
            records.map(|(entry, record)| (Arc::clone(entry), self.catalog.expiry(record))).collect();
        for (entry, expiry) in expiries {
            self.ledger.set_expiry(&entry, expiry);
        }
        self.advance(now);
    }
}

/// Makes a description say that all is ready, and fixes what would differ from run to run.
fn settle(description: &mut Value) {
    match description {
        Value::Array(list) => list.iter_mut().for_each(settle),
        Value::Object(members) => {
            for (name, value) in members {
                match name.as_str() {
                    "TableStatus" | "IndexStatus" if *value == "CREATING" => *value = "ACTIVE".into(),
                    "TableId" => *value = "00000000-0000-4000-8000-000000000000".into(),
                    _ if name.ends_with("DateTime") => *value = 0.into(),
                    _ => settle(value),
                }
            }
        }
        _ => {}
    }
}
