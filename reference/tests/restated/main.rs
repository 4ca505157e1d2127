//! Each twin against a naive restatement, which keeps every hit and works in exact fractions.

mod bounds;
mod possibilities;

use fastrand::Rng;
use num_rational::Ratio;
use ratetwin_reference::model::Settings;
use ratetwin_reference::{Algorithm, Anchor, Charges, Refill, Starts};

type Fraction = Ratio<i128>;

fn whole(number: impl Into<i128>) -> Fraction {
    Fraction::from_integer(number.into())
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn settings(rng: &mut Rng, algorithm: Algorithm) -> Settings {
    let is_bucket = algorithm == Algorithm::TokenBucket;
    let limit = pick(rng, &[1, 2, 3, 3, 5, 7, 2_500, 2_000_000]);
    Settings {
        algorithm,
        window_ms: pick(rng, &[1, 10, 12, 1_000, 60_000]),
        limit,
        bucket_size: pick(rng, &[1, 2, 4, limit, limit, 2 * limit + 1]),
        refill: pick(rng, &[Refill::Continuous, Refill::Token, Refill::Window]),
        starts: if is_bucket && rng.u8(..3) == 0 { Starts::Empty } else { Starts::Full },
        anchor: Anchor::Epoch,
        charges: if is_bucket || rng.bool() { Charges::Admitted } else { Charges::All },
        clock_slack_ms: pick(rng, &[0, 1, 1, 3, 1_000]),
        ..Settings::default()
    }
}

/// The time to the next hit: none, a little, or about a token's or a window's.
fn gap_ms(rng: &mut Rng, settings: &Settings) -> u64 {
    let (window_ms, token_ms) = (settings.window_ms, settings.window_ms / settings.limit);
    let about = pick(rng, &[0, 0, token_ms, token_ms, token_ms / 3, window_ms / 2, window_ms, 2 * window_ms]);
    about.saturating_add_signed(pick(rng, &[0, 0, 0, -2, -1, 1, 2]))
}
