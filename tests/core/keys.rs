use std::cmp::Ordering;

use polars_topn::column::Values;
use polars_topn::select::{CombinedKeys, text_keys};
use polars_topn::simd::levels;
use proptest::prelude::*;
use proptest::test_runner::TestRng;

use crate::cases::Floats;

fn assert_sorts_alike(
    keys: &[i64],
    mut rows: Vec<usize>,
    compare: impl Fn(usize, usize) -> Ordering,
) {
    rows.sort_by(|&a, &b| compare(a, b));
    for pair in rows.windows(2) {
        assert_eq!(keys[pair[0]].cmp(&keys[pair[1]]), compare(pair[0], pair[1]), "rows {pair:?}");
    }
}

fn rngs() -> impl Strategy<Value = TestRng> {
    Just(()).prop_perturb(|(), rng| rng)
}

proptest! {
    #![proptest_config(crate::config(600))]

    #[test]
    fn combined_keys_sort_as_their_columns_do(mut rng in rngs(), count in 1..5, bits in 0..13) {
        let rows = rng.random_range(0..1_usize << bits);
        let floats: Vec<_> = (0..count).map(|_| (Floats::any(rows, &mut rng), rng.random())).collect();
        let columns: Vec<_> = floats.iter().map(|(key, ascending)| (key.column(), *ascending)).collect();
        let combined = CombinedKeys::new(&columns, levels()[0].1);
        let Values::I64(keys) = combined.column().values else { panic!("keys are integers") };
        let candidates: Vec<_> = (0..rows).filter(|&row| combined.column().is_valid(row)).collect();
        assert!(candidates.iter().copied().eq((0..rows).filter(|&row| floats[0].0.number(row).is_some())));
        assert_sorts_alike(keys, candidates, |a, b| {
            let orders = floats.iter().map(|(key, ascending)| match (key.number(a), key.number(b)) {
                (Some(a), Some(b)) => if *ascending { a.partial_cmp(&b) } else { b.partial_cmp(&a) }.unwrap(),
                (a, b) => a.is_none().cmp(&b.is_none()),
            });
            orders.fold(Ordering::Equal, Ordering::then)
        });
    }

    #[test]
    fn text_keys_sort_as_bytes_do(mut rng in rngs(), bits in 0..12, letters in 0..=255_u8, longest in 0..80_usize) {
        let (letters, prefix) = (letters >> rng.random_range(0..8), rng.random_range(0..=longest));
        let texts: Vec<Vec<u8>> = (0..rng.random_range(0..1 << bits))
            .map(|_| {
                let length = if rng.random_bool(0.01) { 0 } else { rng.random_range(prefix..=longest) };
                (0..length).map(|place| if place < prefix { 7 } else { rng.random_range(0..=letters) }).collect()
            })
            .collect();
        let keys = text_keys(texts.len(), |row| &texts[row]);
        assert_sorts_alike(&keys, (0..texts.len()).collect(), |a, b| texts[a].cmp(&texts[b]));
    }
}
