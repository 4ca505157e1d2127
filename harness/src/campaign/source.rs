//! Where a search gets its scenarios: numbered units, which any thread can make.

use std::sync::Arc;

use super::Shard;
use super::world::World;
use crate::generate::Generator;
use crate::history::Turn;
use crate::scenario::Scenario;

pub(super) enum Source {
    Listed(Vec<Arc<Scenario>>),
    Generated { generator: Generator, seed: u64, shard: Shard, cases: u64 },
    World(World, Shard),
}

/// Runs one scenario. Gives the turns that it took, or `None` to stop.
pub(super) type Try<'a> = dyn FnMut(Arc<Scenario>) -> Option<Vec<Turn>> + 'a;

impl Source {
    pub(super) fn units(&self) -> u64 {
        match self {
            Self::Listed(scenarios) => scenarios.len() as u64,
            Self::Generated { shard, cases, .. } => cases.div_ceil(shard.count),
            Self::World(world, shard) => world.parts().div_ceil(shard.count),
        }
    }

    /// The generated cases before this unit's, as many of them as a scenario has room for.
    pub(super) fn cases_before(&self, unit: u64) -> Vec<Scenario> {
        const MOST_CASES: usize = 2_048;
        const MOST_CALLS: u64 = 300_000;
        let Self::Generated { generator, seed, shard, .. } = self else { return Vec::new() };
        let mut calls = 0;
        let cases = (0..unit).rev().take(MOST_CASES).map(|unit| generator.case(*seed, shard.case(unit)));
        let mut cases = Vec::from_iter(cases.filter(|case| {
            let has_room = calls + case.calls() <= MOST_CALLS;
            calls += if has_room { case.calls() } else { 0 };
            has_room
        }));
        cases.reverse();
        cases
    }

    /// Tries the unit's scenarios: one, none, or for a small world a whole part of it.
    pub(super) fn visit(&self, unit: u64, attempt: &mut Try<'_>) {
        match self {
            Self::Listed(scenarios) => drop(attempt(Arc::clone(&scenarios[unit as usize]))),
            Self::Generated { generator, seed, shard, cases } if shard.case(unit) < *cases => {
                attempt(Arc::new(generator.case(*seed, shard.case(unit))));
            }
            Self::World(world, shard) if shard.case(unit) < world.parts() => {
                world.explore(shard.case(unit), attempt)
            }
            Self::Generated { .. } | Self::World(..) => {}
        }
    }
}
