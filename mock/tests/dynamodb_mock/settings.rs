//! Stale reads, TTL deletion and partitions.

use aws_sdk_dynamodb::Client;
use ratetwin_mock::{Access, Exception, Expiry, Fault, Partitions};

use crate::support::{TABLE, add, code, count, get, hit, last, n, running, s, sleep_ms};

async fn read(client: &Client, consistent: bool) -> Option<u64> {
    let output = get(client, "a", "w", consistent).send().await.unwrap();
    Some(output.item?["count"].as_n().unwrap().parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_not_consistent_misses_writes_up_to_exactly_that_old() {
    let (mock, client) = running(|settings| settings.stale_ms = Some(100));
    hit(&client, "a").await.unwrap();
    sleep_ms(50).await;
    hit(&client, "a").await.unwrap();
    for (wait_ms, expected) in [(50, None), (1, Some(1)), (49, Some(1)), (1, Some(2))] {
        sleep_ms(wait_ms).await;
        assert_eq!(read(&client, false).await, expected);
        assert_eq!(last(&mock).stale, expected != Some(2));
        assert_eq!(read(&client, true).await, Some(2));
        assert!(!last(&mock).stale);
    }
    client.delete_item().table_name(TABLE).key("pk", s("a")).key("sk", s("w")).send().await.unwrap();
    assert_eq!((read(&client, false).await, read(&client, true).await), (Some(2), None));
}

#[tokio::test(start_paused = true)]
async fn queries_and_scans_are_stale_too() {
    let (mock, client) = running(|settings| settings.stale_ms = Some(100));
    hit(&client, "a").await.unwrap();
    sleep_ms(101).await;
    hit(&client, "b").await.unwrap();
    let query = |pk| {
        let query = client.query().table_name(TABLE).key_condition_expression("sk >= :w AND (:pk=#k)");
        let query = query.expression_attribute_names("#k", "pk").expression_attribute_values(":w", s("w"));
        query.expression_attribute_values(":pk", s(pk))
    };
    assert_eq!((query("a").send().await.unwrap().count, last(&mock).stale), (1, false));
    assert_eq!((query("b").send().await.unwrap().count, last(&mock).stale), (0, true));
    assert_eq!((query("b").consistent_read(true).send().await.unwrap().count, last(&mock).stale), (1, false));
    let scan = client.scan().table_name(TABLE);
    assert_eq!((scan.clone().send().await.unwrap().count, last(&mock).stale), (1, true));
    assert_eq!((scan.consistent_read(true).send().await.unwrap().count, last(&mock).stale), (2, false));
}

#[tokio::test(start_paused = true)]
async fn an_expired_item_is_usable_until_it_is_deleted() {
    for ttl in [5, 1_800_000_000, 253_402_300_799] {
        let (mock, client) = running(|settings| settings.delete_after_ms = Some(500));
        let expires_ms = (ttl + 1) * 1000;
        mock.set_wall_clock(expires_ms + 499);
        add(&client, "a", "w", 5, ttl).send().await.unwrap();
        assert_eq!(last(&mock).changes[0].expiry, Expiry::At(expires_ms));
        assert_eq!(read(&client, true).await, Some(1));
        sleep_ms(1).await;
        assert_eq!((read(&client, true).await, count(&mock)), (None, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn expired_items_stay_by_default() {
    let (mock, client) = running(|_| {});
    add(&client, "a", "w", 5, 1).send().await.unwrap();
    mock.set_wall_clock(u64::MAX);
    assert_eq!(read(&client, true).await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn deletion_follows_the_latest_ttl() {
    let (mock, client) = running(|settings| settings.delete_after_ms = Some(0));
    mock.set_wall_clock(0);
    let put = |pk, ttl| {
        client.put_item().table_name(TABLE).item("pk", s(pk)).item("sk", s("w")).item("expiresAt", ttl)
    };
    for (pk, ttl, expiry) in
        [("a", n(20.5), Expiry::At(21_000)), ("b", s("10"), Expiry::Never), ("c", n(-1), Expiry::Never)]
    {
        put(pk, n(10)).send().await.unwrap();
        put(pk, ttl).send().await.unwrap();
        assert_eq!(last(&mock).changes[0].expiry, expiry);
    }
    for (wall_ms, left) in [(20_999, 3), (21_000, 2), (0, 2)] {
        mock.set_wall_clock(wall_ms);
        assert_eq!(mock.items(TABLE).len(), left);
    }
}

async fn until_throttled(mut call: impl AsyncFnMut() -> Option<String>) -> usize {
    let mut calls = 0;
    while call().await.as_deref() != Some("ThrottlingException") {
        calls += 1;
        assert!(calls < 1000, "never throttled");
    }
    calls
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_failed_conditions_throttles_its_neighbour_until_the_budget_refills() {
    let (mock, client) = running(|settings| settings.partitions = Some(Partitions::new(2, 10, 10)));
    let flood = async || add(&client, "flood", "w", 1, 9).send().await.err().map(code);
    assert_eq!(until_throttled(flood).await, 10);
    assert_eq!((count(&mock), last(&mock).hot_partition), (1, true));
    assert_eq!(last(&mock).fault, Some(Fault::key_range_throttle(Access::Write)));

    assert_eq!(hit(&client, "elsewhere").await, Ok(()));
    assert_eq!(hit(&client, "neighbour").await, Err("ThrottlingException".into()));
    get(&client, "flood", "w", true).send().await.expect("reads have their own budget");
    sleep_ms(99).await;
    assert_eq!(until_throttled(flood).await, 0);
    sleep_ms(1).await;
    assert_eq!(until_throttled(flood).await, 1);
    sleep_ms(60_000).await;
    assert_eq!(until_throttled(flood).await, 10, "a partition banks one second at most");
}

#[tokio::test(start_paused = true)]
async fn a_request_pays_by_size_and_consistency() {
    let (mock, client) = running(|settings| settings.partitions = Some(Partitions::new(1, 30, 12)));
    let long = "k".repeat(2048);
    assert_eq!(until_throttled(async || hit(&client, &long).await.err()).await, 10);
    sleep_ms(1000).await;
    let big = client.put_item().table_name(TABLE).item("pk", s("a")).item("sk", s("w"));
    big.item("filler", s(&"x".repeat(5000))).send().await.unwrap();
    for (pk, consistent, reads) in
        [("a", true, 6), ("a", false, 12), ("missing", true, 12), ("missing", false, 23)]
    {
        sleep_ms(2000).await;
        let read = async || get(&client, pk, "w", consistent).send().await.err().map(code);
        assert_eq!(until_throttled(read).await, reads, "{pk} {consistent}");
    }
    assert_eq!(
        last(&mock).fault,
        Some(Fault::Throttle { exception: Exception::Throttling, reasons: Vec::new() })
    );
}
