//! Which requests a rule picks, and the logs of a mock that runs by itself.

use ratetwin_mock::dynamodb::{DynamoDb, FaultsFile, Rule};
use ratetwin_mock::{Access, Fault};

use crate::support::{TABLE, add, get, hit, once, running, s, set_up, sleep_ms};

fn missing() -> Rule {
    Rule::new(Fault::MissingTable)
}

/// `x` for each logged request that met a fault, and `.` for the others.
fn faulted(mock: &DynamoDb) -> String {
    mock.log().iter().map(|exchange| if exchange.fault.is_some() { 'x' } else { '.' }).collect()
}

#[tokio::test(start_paused = true)]
async fn each_field_narrows_a_rule() {
    for (rule, expected) in [
        (missing(), "xxxxx"),
        (missing().access(Access::Read), ".x.x."),
        (missing().operation("GetItem"), ".x..."),
        (missing().table("other"), "....x"),
        (missing().key_contains("bob"), "..xx."),
        (missing().key_contains("other"), "....."),
        (missing().from_ms(10).until_ms(30), ".xx.."),
        (missing().skip(1).count(2), ".xx.."),
        (missing().access(Access::Write).skip(1).count(1), "..x.."),
        (missing().probability(0.0), "....."),
        (missing().probability(1.0), "xxxxx"),
    ] {
        let (mock, client) = running(|_| {});
        mock.create_table("other", "pk", Some("sk"), None).unwrap();
        mock.add_rule(rule.clone());
        let query = client.query().table_name(TABLE).key_condition_expression("pk = :pk");
        let _ = (hit(&client, "alice").await, sleep_ms(10).await);
        let _ = (get(&client, "alice", "w", true).send().await, sleep_ms(10).await);
        let _ = (hit(&client, "RL#bob").await, sleep_ms(10).await);
        let _ = (query.expression_attribute_values(":pk", s("bob")).send().await, sleep_ms(10).await);
        let _ = add(&client, "alice", "w", 1, 1).table_name("other").send().await;
        assert_eq!(faulted(&mock), expected, "{rule:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_rule_that_fires_decides_until_the_rules_are_cleared() {
    let (mock, client) = running(|_| {});
    mock.add_rule(once(Fault::Dropped { applied: false }));
    mock.add_rule(missing());
    assert_eq!(hit(&client, "a").await, Err("dropped".into()));
    assert_eq!(hit(&client, "a").await, Err("ResourceNotFoundException".into()));
    mock.clear_rules();
    assert_eq!(hit(&client, "a").await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_probability_follows_the_seed() {
    let run = async |seed| {
        let mock = DynamoDb::with_faults(FaultsFile::default().seed(seed).rule(missing().probability(0.25)));
        let client = set_up(&mock);
        for _ in 0..200 {
            let _ = hit(&client, "a").await;
        }
        faulted(&mock)
    };
    let first = run(1).await;
    assert_eq!(first, run(1).await);
    assert_ne!(first, run(2).await);
    assert!((30..70).contains(&first.matches('x').count()), "{first}");
}

#[tokio::test(start_paused = true)]
async fn the_log_is_bounded_and_a_request_may_outlive_its_place_in_it() {
    let (mock, client) = running(|_| {});
    mock.add_rule(once(Fault::LandsLate { ms: 5 }));
    let _ = hit(&client, "late").await;
    let reads = 2 * DynamoDb::LOG_LIMIT + 1;
    for _ in 0..reads {
        get(&client, "a", "w", true).send().await.unwrap();
    }
    sleep_ms(6).await;
    let log = mock.log();
    assert_eq!((log.len(), mock.items(TABLE).len()), (DynamoDb::LOG_LIMIT, 1));
    assert_eq!(log.last().unwrap().applied.unwrap().order, reads as u64 - 1);
}

#[tokio::test(start_paused = true)]
async fn bodies_are_recorded_only_when_asked() {
    let (mock, client) = running(|_| {});
    add(&client, "a", "w", 1, 9).send().await.unwrap();
    assert_eq!(mock.wire_log(), []);
    mock.record_wire();
    mock.add_rule(once(Fault::Dropped { applied: false }));
    for _ in 0..2 {
        let _ = get(&client, "a", "w", true).send().await;
    }
    let [lost, answered] = &mock.wire_log()[..] else { panic!("two requests were sent") };
    assert_eq!((lost.operation.as_str(), &lost.reply), ("GetItem", &None));
    assert!(lost.request.contains(r#""ConsistentRead":true"#));
    let item = r#"{"Item":{"count":{"N":"1"},"expiresAt":{"N":"9"},"pk":{"S":"a"},"sk":{"S":"w"}}}"#;
    assert_eq!(answered.reply, Some((200, item.to_owned())));
}
