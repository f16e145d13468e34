use polars_topn::engine::Settings;
use polars_topn::operators::section::Aggregate;
use polars_topn::operators::window::Span;
use polars_topn::simd::levels;
use proptest::prelude::*;
use proptest::test_runner::TestRng;

use super::driver::{Driver, assert_same, assert_same_column, cell, random_settings, show};
use super::feed::{Column, Feed};
use super::query::{Expr, Palette, Query, random_rule, time_span};
use super::{reference, seeded, seeds};
use crate::cases::size;

/// The reference is too slow for every row, so it takes `samples` and the splits check the rest.
fn check(feed: &Feed, palette: &Palette, calls: usize, samples: usize, rng: &mut TestRng) {
    let outputs = (0..calls).map(|_| palette.window(rng)).collect();
    let (query, by_key) = (Query { outputs, ..Query::default() }, feed.rows_by_key());
    let whole = Driver::results_of(&query, feed, 0..feed.rows());
    for (output, results) in query.outputs.iter().zip(&whole) {
        for row in (0..samples).map(|_| rng.random_range(0..feed.rows())) {
            let rows = &by_key[feed.keys[row]];
            let expected =
                reference::window(feed, output, &rows[..=rows.binary_search(&row).unwrap()]);
            let found = &results[row];
            assert!(
                *found == expected,
                "row {row} is {}, not {}: {output:?}",
                show(found),
                show(&expected)
            );
        }
    }
    for (_, level) in levels() {
        let mut driver = Driver::new(&query, Settings { level, ..random_settings(rng) });
        driver.push(feed, 0..feed.rows(), rng);
        assert_same(&query, &driver.results, &whole);
    }
}

proptest! {
    #![proptest_config(crate::config(200))]

    #[test]
    fn windows_of_few_keys_match_the_reference_in_any_batches(seed in seeds()) {
        let rng = &mut seeded(seed);
        let feed = Feed::random(5, rng.random_range(1..500), rng);
        check(&feed, &Palette::random(100, rng), size(24, rng), 30, rng);
    }

    #[test]
    fn any_query_gives_the_same_bits_in_any_batches(seed in seeds()) {
        let rng = &mut seeded(seed);
        let feed = Feed::random(12, rng.random_range(1..400), rng);
        let (query, _) = Query::random(&feed, rng);
        let mut driver = Driver::new(&query, random_settings(rng));
        driver.push(&feed, 0..feed.rows(), rng);
        driver.flush(&feed);
        assert_same(&query, &driver.results, &Driver::results_of(&query, &feed, 0..feed.rows()));
    }

    #[test]
    fn a_window_after_a_filter_and_a_section_reads_what_they_give(seed in seeds()) {
        let rng = &mut seeded(seed);
        let feed = Feed::random(12, rng.random_range(1..300), rng);
        let passing: Vec<_> = (0..feed.rows()).filter(|&row| feed[Column::Passes].integer(row) == Some(1)).collect();
        let mut staged = feed.gather(&passing);
        let last = |row| staged.timestamp(row).rfind(|&other| staged.keys[other] % 3 == staged.keys[row] % 3).unwrap();
        staged.columns[Column::X as usize] = staged[Column::X].gather((0..staged.rows()).map(last));

        let section = Expr::Section(Aggregate::Last, Expr::Column(Column::X).into());
        let [direct, after] = [Expr::Column(Column::X), section.clone()].map(|x| {
            let rng = &mut seeded(seed);
            Palette { columns: vec![x], ..Palette::random(12, rng) }.window(rng)
        });
        let query = Query { outputs: vec![section, after], filters_first: true, ..Query::default() };
        let mut driver = Driver::new(&query, random_settings(rng));
        driver.push(&feed, 0..feed.rows(), rng);
        driver.flush(&feed);
        let lasts: Vec<_> = (0..staged.rows()).map(|row| cell(&staged[Column::X], row)).collect();
        assert_same_column(&query.outputs[0], &driver.results[0], &lasts);
        let direct = Query { outputs: vec![direct], ..Query::default() };
        assert_same(&direct, &driver.results[1..], &Driver::results_of(&direct, &staged, 0..staged.rows()));
    }
}

proptest! {
    #![proptest_config(crate::config(40))]

    #[test]
    fn windows_of_many_keys_match_the_reference_in_any_batches(seed in seeds()) {
        let rng = &mut seeded(seed);
        let feed = Feed::random(150, rng.random_range(1000..5000), rng);
        let palette = Palette { has_lists: feed.rows_by_key().len() > 20, ..Palette::random(20, rng) };
        check(&feed, &palette, size(24, rng), 40, rng);
    }
}

proptest! {
    #![proptest_config(crate::config(6))]

    #[test]
    fn long_windows_match_the_reference_in_any_batches(seed in seeds()) {
        let rng = &mut seeded(seed);
        let feed = Feed::random(1, 6000, rng);
        let palette = Palette {
            spans: vec![Span::Rows(4096), Span::Rows(4097), time_span(2500), Span::All],
            rules: (0..3).map(|_| random_rule(3000, rng)).collect(),
            has_lists: false,
            ..Palette::random(2, rng)
        };
        check(&feed, &palette, 6, 4, rng);
    }
}
