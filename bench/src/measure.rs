//! Timing and tables for every group.

use std::time::{Duration, Instant};

/// How long `work` takes.
pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The median of each contender's figures over `rounds`.
///
/// Each round runs them all and starts with the next, so that a noisy spell falls on all alike.
pub fn medians<const N: usize>(rounds: usize, contenders: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in (0..N).map(|turn| (round + turn) % N) {
            samples[turn].push(contenders[turn]());
        }
    }
    samples.map(median)
}

/// The middle one of some figures.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    (figures[(figures.len() - 1) / 2] + figures[figures.len() / 2]) / 2.0
}

/// Prints the head of a Markdown table of [`print_row`]s.
pub fn print_head() {
    println!("| what | ours | beside | ratio |\n|---|---|---|--:|");
}

/// Prints one comparison. `ours` and `beside` are figures with their units.
pub fn print_row(what: &str, ours: &str, beside: &str, ratio: f64) {
    println!("| {what} | {ours} | {beside} | {ratio:.2} |");
}
