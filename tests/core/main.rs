//! Property tests of the core against plain exact references.

mod cases;
mod engine;
mod keys;
mod moments;
mod selection;
mod statistics;
mod sums;

use proptest::test_runner::{Config, RngSeed};

/// Seeded, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` ask for a longer, fresh run.
fn config(cases: u32) -> Config {
    let from_environment = Config { failure_persistence: None, ..Config::default() };
    match from_environment.rng_seed {
        RngSeed::Random => Config { cases, rng_seed: RngSeed::Fixed(1), ..from_environment },
        RngSeed::Fixed(_) => from_environment,
    }
}
