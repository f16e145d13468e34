use polars_topn::batch;
use polars_topn::select::{Algorithm, Rule, Selection, Skip, Ties, Top};
use polars_topn::simd::levels;
use proptest::prelude::*;

use crate::cases::{Case, Floats, Kind, cases};

fn lists(selection: &Selection, pieces: usize) -> Vec<Option<Vec<u32>>> {
    let batch::Lists { rows, offsets, nulls } = batch::lists(selection, u64::MAX, pieces).unwrap();
    let lists = offsets.windows(2).map(|ends| rows[ends[0] as usize..ends[1] as usize].to_vec());
    lists.zip(nulls).map(|(list, null)| (!null).then_some(list)).collect()
}

proptest! {
    #![proptest_config(crate::config(1500))]

    #[test]
    fn every_algorithm_level_and_split_chooses_the_rows_of_the_reference(case in cases(5000)) {
        let expected = lists(&case.selection(levels()[0].1, Algorithm::Fastest), 1);
        assert_eq!(expected.len(), case.windows().len());
        for (result, chosen) in case.sample(60) {
            let chosen = chosen.map(|rows| rows.into_iter().map(|row| row as u32).collect());
            assert_eq!(expected[result], chosen, "result {result}");
        }
        let algorithms = [Algorithm::Fastest, Algorithm::Packed, Algorithm::Tagged, Algorithm::Ranks, Algorithm::General];
        for ((name, level), pieces) in levels().into_iter().zip([3, 1, 2]) {
            for algorithm in algorithms {
                assert!(lists(&case.selection(level, algorithm), pieces) == expected, "{algorithm:?} on {name}");
            }
        }
    }
}

fn plain_case(rows: usize, kind: Kind, top: Top, ties: Ties, key: impl Fn(usize) -> f64) -> Case {
    let mut rng = proptest::test_runner::TestRng::deterministic_rng(Default::default());
    let keys = Floats::new(rows, 0.0, &mut rng, |row, _| key(row));
    let rule = Rule { top, skip: [Skip::NONE; 2], ascending: true, ties, min_samples: 1 };
    Case {
        offsets: vec![0, rows],
        kind,
        rule,
        x: keys.clone(),
        y: keys.clone(),
        keys,
        weights: None,
    }
}

#[test]
fn a_cut_that_swings_at_every_row_costs_few_steps() {
    let rows = 100_000;
    let mut case = plain_case(rows, Kind::Cumulative, Top::Share(1, 2), Ties::All, |row| {
        f64::from(row % 4 < 2 && row > 0)
    });
    for weighted in [false, true] {
        case.weights =
            weighted.then(|| plain_case(rows, Kind::Group, Top::Count(1), Ties::All, |_| 1.0).keys);
        let mut steps = 0;
        let selection = case.selection(levels()[0].1, Algorithm::Fastest);
        selection
            .run(0..rows, &mut |stretch| {
                steps += stretch.moves.steps();
                Ok(())
            })
            .unwrap();
        assert!(steps < 20 * rows, "{steps} steps");
    }
}

#[test]
fn long_windows_agree_between_algorithms() {
    let scrambled = |row: usize| (row.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as f64;
    for window in [70_000, 1 << 19] {
        let case =
            plain_case(3 * window, Kind::Rows(window), Top::Count(2), Ties::Latest, scrambled);
        let [blocks, ranks] = [Algorithm::Tagged, Algorithm::Ranks]
            .map(|algorithm| lists(&case.selection(levels()[0].1, algorithm), 1));
        assert!(blocks == ranks);
    }
}
