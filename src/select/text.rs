//! Texts as integers that sort as their bytes do.

use super::distinct::{hint_bits, rank_if_few, refine};

/// A hint is made of at most this many bytes.
const HINTED_BYTES: usize = 16;

/// The keys are comparable only with each other.
pub fn text_keys<'a>(rows: usize, text: impl Fn(usize) -> &'a [u8]) -> Vec<i64> {
    rank_if_few(rows, &text).unwrap_or_else(|| {
        let mut keys = hints(rows, &text);
        refine(&mut keys, text);
        keys
    })
}

/// Reads what follows the common prefix as a number, with a digit for each byte that occurs.
fn hints<'a>(rows: usize, text: impl Fn(usize) -> &'a [u8]) -> Vec<i64> {
    // An empty text, as under a null, comes first whatever the prefix is.
    let prefix = (0..rows).map(&text).filter(|text| !text.is_empty()).reduce(|prefix, text| {
        &prefix[..prefix.iter().zip(text).take_while(|(a, b)| a == b).count()]
    });
    let skipped = prefix.map_or(0, <[u8]>::len);
    let heads = (0..rows).map(|row| {
        let rest = text(row).get(skipped..).unwrap_or_default();
        &rest[..rest.len().min(HINTED_BYTES)]
    });
    let mut digits = [0_i64; 256];
    heads.clone().for_each(|head| head.iter().for_each(|&byte| digits[usize::from(byte)] = 1));
    // The digit 0 is the end of a text.
    let mut base = 1;
    for digit in &mut digits {
        (*digit, base) = (base, base + *digit);
    }
    let length = (1_i64 << hint_bits(rows)).ilog(base.max(2));
    let powers: Vec<_> = (0..length).rev().map(|place| base.pow(place)).collect();
    heads
        .map(|head| {
            head.iter().zip(&powers).map(|(&byte, power)| digits[usize::from(byte)] * power).sum()
        })
        .collect()
}
