//! Finding the largest cost that it is fair to generate.
//!
//! A store that keeps a log of hits is right to do as much work as a hit costs. A cost of two
//! billion would look like a hang, or take all of the machine's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::info::SubjectInfo;
use crate::run::{Executor, WorkerPool};

const PROBES: [u64; 5] = [1 << 8, 1 << 12, 1 << 16, 1 << 20, 1 << 24];
/// A hit whose best time is this much over twice a plain hit's may do work for each unit of cost.
const NOTICEABLE: Duration = Duration::from_millis(2);
const TRIES: usize = 8;
/// It does if this many times the cost takes at least half as many times as long. Load does not do that.
const GROWTH: u32 = 8;
/// Generated costs stay this many times below the first that was noticeably slow.
const MARGIN: u64 = 64;

/// A bound on generated costs, if the subject's time grows with them.
pub(super) fn affordable(pool: &Arc<WorkerPool>, info: &SubjectInfo) -> Option<u64> {
    let bound = Arc::new(AtomicU64::new(0));
    let (found, info) = (Arc::clone(&bound), info.clone());
    let work = move |_, executor: &mut Executor| {
        let mut best_time = |cost: u64, good_enough: Duration| {
            let mut scenario = info.ordinary_scenario();
            (scenario.steps[0].cost, scenario.limit, scenario.bucket_size) = (cost, cost, None);
            info.conform(&mut scenario);
            let (scenario, mut best) = (Arc::new(scenario), Duration::MAX);
            for _ in 0..TRIES {
                let began = Instant::now();
                best =
                    best.min(executor.run(Arc::clone(&scenario)).map_or(Duration::ZERO, |_| began.elapsed()));
                if best <= good_enough {
                    break;
                }
            }
            best
        };
        let plain = best_time(1, NOTICEABLE / 4);
        let mut probes = PROBES.into_iter().filter(|&cost| cost * u64::from(GROWTH) <= info.profile.cost_max);
        let too_dear = probes.find(|&cost| {
            let time = best_time(cost, 2 * plain + NOTICEABLE);
            let grown = plain + time.saturating_sub(plain) * GROWTH / 2;
            time > 2 * plain + NOTICEABLE && best_time(cost * u64::from(GROWTH), grown) > grown
        });
        found.store(too_dear.map_or(0, |cost| cost / MARGIN), Ordering::Relaxed);
    };
    // Whatever goes wrong here, the campaign meets it again and reports it.
    let _ = pool.supervise(1, Arc::new(work), &mut || {});
    pool.forget_hangs();
    Some(bound.load(Ordering::Relaxed)).filter(|&bound| bound > 0)
}
