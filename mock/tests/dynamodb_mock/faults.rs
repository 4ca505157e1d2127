//! Every fault, as the real SDK meets it.

use aws_sdk_dynamodb::operation::get_item::GetItemError;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::ThrottlingReason;
use ratetwin_mock::dynamodb::Rule;
use ratetwin_mock::{Exception, Fault, Malformation, Outcome, Reason, Status};
use serde_json::json;
use tokio::time::Instant;

use crate::support::{TABLE, add, code, count, get, hit, last, n, once, running, s, sleep_ms};

#[tokio::test(start_paused = true)]
async fn each_fault_gives_its_error_after_its_delay_and_applies_or_not() {
    let mut cases = vec![
        (Fault::MissingTable, Some("ResourceNotFoundException"), 0, false),
        (Fault::ConditionFails, Some("ConditionalCheckFailedException"), 0, false),
        (Fault::SlowRequest { ms: 70 }, None, 70, true),
        (Fault::SlowReply { ms: 70 }, None, 70, true),
        (Fault::LandsLate { ms: 70 }, Some("timed out"), 0, false),
        (Fault::FlushScripts, None, 0, true),
    ];
    for applied in [false, true] {
        cases.extend([
            (Fault::Dropped { applied }, Some("dropped"), 0, applied),
            (Fault::Timeout { ms: 70, applied }, Some("timed out"), 70, applied),
            (
                Fault::ServerError { status: Status::Internal, applied },
                Some("InternalServerError"),
                0,
                applied,
            ),
            (
                Fault::ServerError { status: Status::Unavailable, applied },
                Some("ServiceUnavailable"),
                0,
                applied,
            ),
        ]);
    }
    for (fault, error, delay_ms, applied) in cases {
        let (mock, client) = running(|_| {});
        mock.add_rule(once(fault.clone()));
        let started = Instant::now();
        let answer = hit(&client, "a").await;
        let seen = (answer.err(), started.elapsed().as_millis(), count(&mock));
        assert_eq!(seen, (error.map(String::from), delay_ms, u64::from(applied)), "{fault}");
        assert_eq!(last(&mock).fault, Some(fault).filter(|fault| *fault != Fault::FlushScripts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_lands_after_its_caller_has_gone() {
    for (fault, lands_ms) in [(Fault::LandsLate { ms: 70 }, 71), (Fault::SlowRequest { ms: 70 }, 70)] {
        let (mock, client) = running(|_| {});
        mock.add_rule(once(fault));
        tokio::select! {
            _ = hit(&client, "a") => sleep_ms(10).await,
            () = sleep_ms(10) => {}
        }
        sleep_ms(lands_ms - 11).await;
        assert_eq!(count(&mock), 0);
        sleep_ms(1).await;
        assert_eq!(count(&mock), 1);
        assert_eq!(last(&mock).applied.unwrap().at.elapsed_ms, 70);
    }
}

#[tokio::test(start_paused = true)]
async fn delays_that_overlap_end_each_at_its_own_time() {
    let (mock, client) = running(|_| {});
    for ms in [300, 100, 200] {
        mock.add_rule(once(Fault::SlowReply { ms }));
    }
    let started = Instant::now();
    let timed = || async { hit(&client, "a").await.map(|()| started.elapsed().as_millis()) };
    assert_eq!(tokio::join!(timed(), timed(), timed()), (Ok(300), Ok(100), Ok(200)));
}

#[tokio::test(start_paused = true)]
async fn the_sdk_parses_each_exception_with_each_reason() {
    let (mock, client) = running(|_| {});
    let mut lists: Vec<Vec<Reason>> = Reason::all().map(|reason| vec![reason]).collect();
    assert_eq!(lists.len(), 16);
    lists.extend([Vec::new(), Reason::all().collect()]);
    for (&exception, reasons) in Exception::ALL.iter().flat_map(|e| lists.iter().map(move |list| (e, list))) {
        mock.add_rule(Rule::new(Fault::Throttle { exception, reasons: reasons.clone() }).count(2));
        macro_rules! parsed {
            ($call:expr, $error:ident) => {
                match $call.send().await.unwrap_err().into_service_error() {
                    $error::ThrottlingException(e) => (Exception::Throttling, e.throttling_reasons),
                    $error::RequestLimitExceeded(e) => {
                        (Exception::RequestLimitExceeded, e.throttling_reasons)
                    }
                    $error::ProvisionedThroughputExceededException(e) => {
                        (Exception::ProvisionedThroughputExceeded, e.throttling_reasons)
                    }
                    other => panic!("not a throttle: {other:?}"),
                }
            };
        }
        let describe = |reason: &Reason| {
            let index = if reason.is_index() { "/index/index" } else { "" };
            let resource = format!("arn:aws:dynamodb:us-east-1:000000000000:table/limits{index}");
            ThrottlingReason::builder().reason(reason.to_string()).resource(resource).build()
        };
        let expected = (exception, (!reasons.is_empty()).then(|| reasons.iter().map(describe).collect()));
        assert_eq!(parsed!(add(&client, "a", "w", 5, 9), UpdateItemError), expected);
        assert_eq!(parsed!(get(&client, "a", "w", true), GetItemError), expected);
    }
    assert_eq!(count(&mock), 0);
}

#[tokio::test(start_paused = true)]
async fn the_default_client_retries_and_never_runs_out_of_quota() {
    let (mock, _) = running(|_| {});
    let client = mock.client();
    mock.add_rule(Rule::new(Fault::ServerError { status: Status::Internal, applied: true }));
    for _ in 0..100 {
        assert_eq!(hit(&client, "a").await, Err("InternalServerError".into()));
    }
    assert_eq!(count(&mock), 400);
}

#[tokio::test(start_paused = true)]
async fn a_forced_failure_needs_a_condition_and_returns_the_true_item_if_asked() {
    let (mock, client) = running(|_| {});
    hit(&client, "a").await.unwrap();
    mock.add_rule(Rule::new(Fault::ConditionFails));
    let item_of =
        async |call: UpdateItemFluentBuilder| match call.send().await.unwrap_err().into_service_error() {
            UpdateItemError::ConditionalCheckFailedException(failed) => failed.item,
            other => panic!("{other:?}"),
        };
    let call = add(&client, "a", "w", 5, 9);
    assert_eq!(item_of(call.clone()).await.unwrap()["count"], n(1));
    assert_eq!(item_of(call.set_return_values_on_condition_check_failure(None)).await, None);
    assert_eq!((last(&mock).outcome, count(&mock)), (Outcome::ConditionFailed, 1));

    client.put_item().table_name(TABLE).item("pk", s("b")).item("sk", s("w")).send().await.unwrap();
    get(&client, "a", "w", true).send().await.unwrap();
    assert!(mock.log()[3..].iter().all(|exchange| exchange.fault.is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_spoilt_item_stays_so_until_a_write_mends_it() {
    for (how, spoilt) in [
        (Malformation::Text, json!({"S": "many"})),
        (Malformation::Negative, json!({"N": "-3"})),
        (Malformation::Fraction, json!({"N": "0.5"})),
    ] {
        let (mock, client) = running(|_| {});
        mock.add_rule(once(Fault::Malformed(how)));
        add(&client, "a", "w", 5, 9).send().await.unwrap();
        assert_eq!(last(&mock).fault, None, "there was no item to spoil");
        get(&client, "a", "w", true).send().await.unwrap();
        let item = &mock.items(TABLE)[0];
        assert_eq!((&item["count"], &item["expiresAt"]), (&spoilt, &json!({"N": "9"})));
        hit(&client, "b").await.unwrap();
        let mut mended = client.put_item().table_name(TABLE).item("count", n(2));
        mended = mended.item("pk", s("a")).item("sk", s("w"));
        mended.send().await.map_err(code).unwrap();
        hit(&client, "a").await.unwrap();
        let met: Vec<bool> = mock.log().iter().map(|exchange| exchange.met_malformed).collect();
        assert_eq!(met, [false, true, false, true, false], "{how:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_negative_count_is_mended_by_reaching_zero() {
    let (mock, client) = running(|_| {});
    mock.add_rule(once(Fault::Malformed(Malformation::Negative)));
    for _ in 0..5 {
        hit(&client, "a").await.unwrap();
    }
    let seen: Vec<_> = mock.log().iter().map(|e| (e.changes[0].numbers[0].before, e.met_malformed)).collect();
    let expected =
        [(None, false), (Some(-3.0), true), (Some(-2.0), true), (Some(-1.0), true), (Some(0.0), false)];
    assert_eq!(seen, expected);
}
