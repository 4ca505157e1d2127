//! A motif that goes through DynamoDB's troubles in pairs and triples.

use super::dice::Dice;
use super::draft::Draft;

impl Draft<'_> {
    pub(super) fn throttle_sweep(&mut self, _dice: &mut Dice<'_>, _calls: u32, _round: u64) {}
}
