//! Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

/// How many counters make one block. Changing it would change the numbers that a seed gives.
pub(super) const LANES: usize = 16;

const ROUNDS: u32 = 10;
const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_STEPS: [u64; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// The words of `N` counters, which differ only in their first word.
#[inline(always)]
pub(crate) fn philox_4x32<const N: usize>(
    key: u64,
    firsts: [u32; N],
    rest: [u32; 3],
) -> [[u32; N]; 4] {
    // Words stay in 64-bit lanes, whose high halves are ignored, so that products need no shuffles.
    let low = |word: u64| word & u64::from(u32::MAX);
    let mut a = firsts.map(u64::from);
    let [mut b, mut c, mut d] = rest.map(|word| [u64::from(word); N]);
    let mut keys = [key, key >> 32];
    // The lanes are the inner loop, so that they hide the latency of each other's products.
    for _ in 0..ROUNDS {
        for i in 0..N {
            let (first, second) = (low(a[i]) * MULTIPLIERS[0], low(c[i]) * MULTIPLIERS[1]);
            (a[i], b[i]) = ((second >> 32) ^ b[i] ^ keys[0], second);
            (c[i], d[i]) = ((first >> 32) ^ d[i] ^ keys[1], first);
        }
        keys = [keys[0].wrapping_add(KEY_STEPS[0]), keys[1].wrapping_add(KEY_STEPS[1])];
    }
    let mut words = [[0; N]; 4];
    for i in 0..N {
        (words[0][i], words[1][i], words[2][i], words[3][i]) =
            (a[i] as u32, b[i] as u32, c[i] as u32, d[i] as u32);
    }
    words
}
