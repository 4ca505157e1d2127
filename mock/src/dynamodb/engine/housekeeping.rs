//! The operations on tables.

use std::sync::Arc;

use dynoxide::Result;
use dynoxide::actions::create_table::CreateTableRequest;
use dynoxide::actions::list_tables::{ListTablesRequest, ListTablesResponse};
use dynoxide::actions::update_time_to_live::UpdateTimeToLiveRequest;
use serde_json::Value;

use super::WireEngine;
use super::aliases::{disguised, reveal};
use super::mentions;
use super::shortcut::Shortcuts;
use super::store::to_json;
use crate::Moment;
use crate::dynamodb::wire::{Reply, decode, status_and_body};
use crate::dynamodb::{arn, limits};
use crate::engine::Engine;

const MAX_LISTED_TABLES: usize = 100;

impl WireEngine {
    pub(in crate::dynamodb) fn keep_house(&mut self, operation: &str, body: &[u8], now: Moment) -> Reply {
        if let Err(error) = limits::check(body) {
            return Reply::of(Err(error));
        }
        if operation == "ListTables" {
            return Reply::of(self.list_tables(body));
        }
        let name = &*mentions::table(body).unwrap_or_default();
        // Most subjects create the same table for every case.
        if operation == "CreateTable"
            && let Some(reply) = self.catalog.renew(name, body)
        {
            self.store.disable_ttl(name);
            return reply;
        }
        let Some(result) = self.run_on_table(operation, name, body, now).transpose() else {
            return Reply::error(
                400,
                "com.amazon.coral.service#UnknownOperationException",
                &format!("ratetwin's DynamoDB mock does not have the operation {operation:?}"),
            );
        };
        let (status, mut answer) = status_and_body(result);
        reveal(&mut answer, body, &self.catalog);
        settle(&mut answer);
        let reply = Reply::new(status, answer.clone());
        match (operation, status) {
            ("CreateTable", 200) => {
                self.catalog.add(name, &answer["TableDescription"], body, reply.clone());
                // What was valid on a table of this name may not be on the new one.
                self.shortcuts = Shortcuts::default();
            }
            ("DeleteTable", 200) => {
                self.catalog.remove(name);
                self.ledger.forget(|record| *record.table == *name);
            }
            _ => {}
        }
        reply
    }

    fn run_on_table(
        &mut self,
        operation: &str,
        name: &str,
        body: &[u8],
        now: Moment,
    ) -> Result<Option<Value>> {
        match operation {
            "CreateTable" if self.catalog.get(name).is_some_and(|table| table.left_over) => {
                disguised::<CreateTableRequest>(body)?;
                self.store.drop_table(name);
                self.catalog.remove(name);
            }
            "UpdateTimeToLive" => return self.update_ttl(name, body, now),
            _ => {}
        }
        self.store.call(operation, body)
    }

    /// dynoxide would list them in the order of their aliases.
    fn list_tables(&self, body: &[u8]) -> Result<Value> {
        let ListTablesRequest { exclusive_start_table_name: start, limit } = decode(body)?;
        let names = self.catalog.iter().map(|(name, _)| name.to_string());
        let mut rest = names.filter(|name| start.as_ref().is_none_or(|start| name > start));
        let table_names =
            Vec::from_iter(rest.by_ref().take(limit.map_or(MAX_LISTED_TABLES, |most| most as usize)));
        let last_evaluated_table_name = rest.next().and(table_names.last().cloned());
        to_json(ListTablesResponse { table_names, last_evaluated_table_name })
    }

    fn update_ttl(&mut self, name: &str, body: &[u8], now: Moment) -> Result<Option<Value>> {
        let wanted = decode::<UpdateTimeToLiveRequest>(body)?.time_to_live_specification;
        // A missing table and an empty attribute are for dynoxide to refuse.
        let Some(table) = self.catalog.get_mut(name).filter(|_| !wanted.attribute_name.is_empty()) else {
            return self.store.call("UpdateTimeToLive", body);
        };
        table.ttl.check(&wanted, now)?;
        let reply = self.store.call("UpdateTimeToLive", body)?;
        table.ttl.set(wanted, now);
        let records = self.ledger.iter().filter(|(_, record)| *record.table == *name);
        let expiries: Vec<_> =
            records.map(|(entry, record)| (Arc::clone(entry), self.catalog.expiry(record))).collect();
        for (entry, expiry) in expiries {
            self.ledger.set_expiry(&entry, expiry);
        }
        self.advance(now);
        Ok(reply)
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
                    // dynoxide's have a region of its own, unlike those in a throttle's reasons.
                    "TableArn" | "IndexArn" | "LatestStreamArn" => {
                        if let Some((_, resource)) = value.as_str().and_then(|arn| arn.split_once(":table/"))
                        {
                            *value = arn::of_table(resource).into();
                        }
                    }
                    _ if name.ends_with("DateTime") => *value = 0.into(),
                    _ => settle(value),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Engine, Moment, WireEngine};
    use crate::Settings;
    use crate::dynamodb::wire::Request;

    #[test]
    fn a_table_that_is_created_again_after_a_restart_is_as_new() {
        let on_table = |mut members: Value| {
            members["TableName"] = "things".into();
            members.to_string()
        };
        let create = on_table(json!({
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        }));
        let mut engine = WireEngine::new();
        let [first, second] = ["until", "ends"].map(|ttl| {
            engine.restart(Settings::default(), Moment::default());
            let enable = json!({"TimeToLiveSpecification": {"AttributeName": ttl, "Enabled": true}});
            let requests = [
                ("CreateTable", create.clone(), 200),
                ("CreateTable", create.clone(), 400),
                ("DescribeTable", on_table(json!({})), 200),
                ("DescribeTimeToLive", on_table(json!({})), 200),
                ("Scan", on_table(json!({})), 200),
                ("UpdateTimeToLive", on_table(enable), 200),
                ("PutItem", on_table(json!({"Item": {"id": {"S": "a"}}})), 200),
            ];
            requests.map(|(operation, body, status)| {
                let reply =
                    engine.execute(&Request::new(operation, body.into()), Moment::default(), None).reply;
                assert_eq!(reply.status, status, "{operation}");
                String::from_utf8_lossy(&reply.body).replace(ttl, "")
            })
        });
        assert_eq!(first, second);
    }
}
