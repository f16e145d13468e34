//! Texts as integers that sort as their bytes do.

use super::distinct::{hint_bits, rank_if_few, refine};

const HEAD_BYTES: usize = 32;

/// The keys are comparable only with each other.
pub fn text_keys<'a>(rows: usize, text: impl Fn(usize) -> &'a [u8]) -> Vec<i64> {
    let longest = (0..rows).map(|row| text(row).len()).max().unwrap_or(0);
    let ranks = if longest < HEAD_BYTES {
        // The last byte of a head is free for the length.
        rank_if_few(rows, |row| {
            let text = text(row);
            let [high, low] = head(text);
            (high, low | text.len() as u128)
        })
    } else {
        rank_if_few(rows, &text)
    };
    ranks.unwrap_or_else(|| {
        let mut keys = hints(rows, longest, &text);
        refine(&mut keys, text);
        keys
    })
}

/// The first bytes of a text, padded with zeros, as numbers that never invert two texts.
#[inline(always)]
fn head(text: &[u8]) -> [u128; 2] {
    // Reads that overlap save a copy of unknown length.
    let text = &text[..text.len().min(HEAD_BYTES)];
    if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        let rest = u128::from_be_bytes(last).unbounded_shl(8 * (HEAD_BYTES - text.len()) as u32);
        return [u128::from_be_bytes(first), rest];
    }
    let high = match (text.first_chunk(), text.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|bytes| u128::from(u64::from_be_bytes(bytes)));
            first << 64 | last << (8 * (16 - text.len()))
        }
        _ => text.iter().rfold(0, |rest, &byte| u128::from(byte) << 120 | rest >> 8),
    };
    [high, 0]
}

/// The leading bits among those that differ between texts.
fn hints<'a>(rows: usize, longest: usize, text: impl Fn(usize) -> &'a [u8]) -> Vec<i64> {
    let head_after = |skipped, text: &[u8]| head(text.get(skipped..).unwrap_or_default());
    // An empty text, as under a null, comes first whatever the others share.
    let varying_after = |skipped| {
        let (mut in_any, mut in_all) = ([0; 2], [u128::MAX; 2]);
        for text in (0..rows).map(&text).filter(|text| !text.is_empty()) {
            let [high, low] = head_after(skipped, text);
            in_any = [in_any[0] | high, in_any[1] | low];
            in_all = [in_all[0] & high, in_all[1] & low];
        }
        [in_any[0] & !in_all[0], in_any[1] & !in_all[1]]
    };
    let (mut skipped, mut varying) = (0, varying_after(0));
    while varying[0] == 0 && skipped + HEAD_BYTES < longest {
        skipped += if varying[1] == 0 { HEAD_BYTES } else { HEAD_BYTES / 2 };
        varying = varying_after(skipped);
    }
    let tables = tables(varying, hint_bits(rows));
    let hint = |text: &[u8]| {
        let bytes = head_after(skipped, text).map(u128::to_be_bytes);
        let byte = |place: usize| usize::from(bytes.as_flattened()[place % HEAD_BYTES]);
        tables.iter().fold(0, |hint, (place, table)| hint | table[byte(*place)])
    };
    (0..rows).map(|row| hint(text(row))).collect()
}

/// For some places in a head, what each byte there adds to a hint of so many bits.
fn tables(varying: [u128; 2], mut bits: u32) -> Vec<(usize, [i64; 256])> {
    let mut tables = Vec::new();
    for (place, mask) in varying.map(u128::to_be_bytes).into_iter().flatten().enumerate() {
        let mut table = [0; 256];
        let taken = (0..8).rev().filter(|bit| mask >> bit & 1 == 1).take(bits as usize);
        for bit in taken {
            bits -= 1;
            table.iter_mut().zip(0..).for_each(|(slot, byte)| *slot |= (byte >> bit & 1) << bits);
        }
        tables.extend((table[255] != 0).then_some((place, table)));
    }
    tables
}
