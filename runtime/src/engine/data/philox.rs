//! Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

/// How many counters make one block.
pub(super) const LANES: usize = 16;

/// The four words of each of [`LANES`] consecutive counters.
pub(super) type Block = [[u32; LANES]; 4];

const ROUNDS: u32 = 10;
const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The random words that belong to `key` and `index`.
#[inline(always)]
pub(super) fn block(key: u64, index: u64) -> Block {
    let mut block = [[0; LANES]; 4];
    for lane in 0..LANES {
        let words = scramble(key, [lane as u32, 0, index as u32, (index >> 32) as u32]);
        for (row, word) in block.iter_mut().zip(words) {
            row[lane] = word;
        }
    }
    block
}

#[inline(always)]
pub(super) fn scramble(key: u64, counter: [u32; 4]) -> [u32; 4] {
    // Words stay in 64-bit lanes, with waste above them, so that products need no shuffles.
    let [mut a, mut b, mut c, mut d] = counter.map(u64::from);
    let low = |word: u64| word & u64::from(u32::MAX);
    for round in 0..ROUNDS {
        let first_key = (key as u32).wrapping_add(KEY_STEPS[0].wrapping_mul(round));
        let second_key = ((key >> 32) as u32).wrapping_add(KEY_STEPS[1].wrapping_mul(round));
        let (first, second) = (low(a) * MULTIPLIERS[0], low(c) * MULTIPLIERS[1]);
        (a, b) = ((second >> 32) ^ b ^ u64::from(first_key), second);
        (c, d) = ((first >> 32) ^ d ^ u64::from(second_key), first);
    }
    [a as u32, b as u32, c as u32, d as u32]
}
