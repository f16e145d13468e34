//! Texts as integers that sort as their bytes do.

use fearless_simd::{Level, dispatch};

use super::distinct::{KEY_BITS, draws, hint_bits, rank_if_few, refine};

const HEAD_BYTES: usize = 32;

const HEADS_AT_ONCE: usize = 256;
const SAMPLED_ROWS: usize = 512;

/// The first bytes of a text, padded with zeros, as numbers that never invert two texts.
type Head = [u64; HEAD_BYTES / 8];

/// The keys are comparable only with each other, and only within any `reach` consecutive rows.
pub fn text_keys<'a>(
    rows: usize,
    reach: usize,
    level: Level,
    text: impl Fn(usize) -> &'a [u8] + Copy,
) -> Vec<i64> {
    let longest =
        dispatch!(level, _ => (0..rows).fold(0, |longest, row| text(row).len().max(longest)));
    let mut heads = Heads { skipped: 0, are_whole: longest < HEAD_BYTES };
    let sample = draws(rows, rows.div_ceil(SAMPLED_ROWS).max(1)).map(text);
    let ranks = match heads.are_whole {
        _ if heads.say_all(heads.varying_bits(sample)) => None,
        true => rank_if_few(rows, |row| {
            let [a, b, c, d] = heads.of(text(row)).map(u128::from);
            (a << 64 | b, c << 64 | d)
        }),
        false => rank_if_few(rows, text),
    };
    if let Some(ranks) = ranks {
        return ranks;
    }
    let varying_in = |heads: Heads| dispatch!(level, _ => heads.varying_bits((0..rows).map(text)));
    let mut varying = varying_in(heads);
    let mut is_exact = heads.say_all(varying);
    while varying[..2] == [0; 2] && heads.skipped + HEAD_BYTES < longest {
        heads.skipped += if varying[2..] == [0; 2] { HEAD_BYTES } else { HEAD_BYTES / 2 };
        varying = varying_in(heads);
    }
    // A first word that repeats would use up a hint, and tell few rows apart.
    let is_wide = !is_exact && varying[0].count_ones() > hint_bits(rows) / 2;
    let firsts = is_wide.then(|| rank_if_few(rows, |row| heads.of(text(row))[0])).flatten();
    if let Some(ranks) = &firsts {
        varying[0] = ranks.iter().fold(0, |used, &rank| used | rank as u64);
        is_exact = heads.say_all(varying);
    }
    let fields = fields(varying, if is_exact { KEY_BITS } else { hint_bits(rows) } - 1);
    let mut keys = dispatch!(level, _ => pack(rows, text, heads, firsts.as_deref(), &fields));
    if !is_exact {
        refine(&mut keys, reach, text);
    }
    keys
}

#[derive(Clone, Copy)]
struct Heads {
    /// So many bytes are the same in all texts.
    skipped: usize,
    /// Whether the last byte of a head is free for the length, so that the head says all.
    are_whole: bool,
}

impl Heads {
    /// Whether one key holds all that tells the texts apart.
    fn say_all(self, varying: Head) -> bool {
        self.are_whole && varying.map(u64::count_ones).iter().sum::<u32>() < KEY_BITS
    }

    #[inline(always)]
    fn of(self, whole: &[u8]) -> Head {
        let text = whole.get(self.skipped..).unwrap_or_default();
        let (words, rest) = text.as_chunks();
        // A read that overlaps saves a copy of unknown length.
        let last = match text.last_chunk() {
            Some(&last) => u64::from_be_bytes(last) << 8 << (8 * (7 - rest.len())),
            None => rest.iter().rfold(0, |later, &byte| u64::from(byte) << 56 | later >> 8),
        };
        let (word, length) =
            (u64::from_be_bytes, if self.are_whole { whole.len() as u64 } else { 0 });
        match *words {
            [] => [last, 0, 0, length],
            [a] => [word(a), last, 0, length],
            [a, b] => [word(a), word(b), last, length],
            [a, b, c] => [word(a), word(b), word(c), last | length],
            [a, b, c, d, ..] => [word(a), word(b), word(c), word(d)],
        }
    }

    /// The bits in which they differ. An empty text, as under a null, comes first whatever those are.
    #[inline(always)]
    fn varying_bits<'a>(self, texts: impl Iterator<Item = &'a [u8]>) -> Head {
        let mut texts = texts.filter(|text| !text.is_empty());
        let (first, mut varying) = (self.of(texts.next().unwrap_or_default()), Head::default());
        for text in texts {
            for ((varying, word), first) in varying.iter_mut().zip(self.of(text)).zip(first) {
                *varying |= word ^ first;
            }
        }
        varying
    }
}

/// Consecutive bits of one word of a head.
struct Field {
    word: usize,
    shift: u32,
    bits: u32,
}

/// The leading bits among those that vary.
fn fields(varying: Head, mut most_bits: u32) -> Vec<Field> {
    let mut fields = Vec::new();
    for (word, mut mask) in varying.into_iter().enumerate() {
        while mask != 0 && most_bits > 0 {
            let bits = (mask << mask.leading_zeros()).leading_ones().min(most_bits);
            let shift = mask.ilog2() + 1 - bits;
            (mask, most_bits) = (mask & ((1 << shift) - 1), most_bits - bits);
            fields.push(Field { word, shift, bits });
        }
    }
    fields
}

/// The fields of each head side by side, plus one unless its text is empty. `firsts` stand in for
/// the first words.
#[inline(always)]
fn pack<'a>(
    rows: usize,
    text: impl Fn(usize) -> &'a [u8],
    heads: Heads,
    firsts: Option<&[i64]>,
    fields: &[Field],
) -> Vec<i64> {
    let (mut keys, mut columns) =
        (Vec::with_capacity(rows), Head::default().map(|_| [0; HEADS_AT_ONCE]));
    for first in (0..rows).step_by(HEADS_AT_ONCE) {
        let count = HEADS_AT_ONCE.min(rows - first);
        let (mut packed, mut has_text) = ([0; HEADS_AT_ONCE], [false; HEADS_AT_ONCE]);
        for place in 0..count {
            let text = text(first + place);
            has_text[place] = !text.is_empty();
            for (column, word) in columns.iter_mut().zip(heads.of(text)) {
                column[place] = word;
            }
        }
        if let Some(ranks) = firsts {
            columns[0][..count].copy_from_slice(bytemuck::cast_slice(&ranks[first..][..count]));
        }
        for &Field { word, shift, bits } in fields {
            for (packed, word) in packed.iter_mut().zip(&columns[word]) {
                *packed = *packed << bits | word >> shift & ((1 << bits) - 1);
            }
        }
        let packed = packed.iter().zip(has_text).take(count);
        keys.extend(packed.map(|(&packed, has_text)| packed as i64 + i64::from(has_text)));
    }
    keys
}
