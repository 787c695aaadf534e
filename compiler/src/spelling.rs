//! Telling a typo from another name.
//!
//! Names of this field are often one letter apart (`std` and `svd`, `w1` and `w2`, `q_proj` and
//! `k_proj`), and a wrong suggestion would compile. So only the slips that rarely make a name count.

/// Below this length, one more or another letter usually makes another name.
const LONG_NAME: usize = 5;

/// Whether `written` is probably a slip for `meant`.
pub(crate) fn is_typo(written: &str, meant: &str) -> bool {
    let (written, meant) = (written.to_lowercase(), meant.to_lowercase());
    if written.replace('_', "") == meant.replace('_', "") {
        return true;
    }
    let digits = |name: &str| name.replace(|c: char| !c.is_ascii_digit(), "");
    if digits(&written) != digits(&meant) || strsim::osa_distance(&written, &meant) != 1 {
        return false;
    }
    let mut words = written.split('_').zip(meant.split('_'));
    words.find(|(a, b)| a != b).is_some_and(|(a, b)| is_slip(a, b, meant.len() >= LONG_NAME))
}

/// For two words that are one edit apart.
fn is_slip(written: &str, meant: &str, is_long: bool) -> bool {
    let [mut a, mut b] = [written, meant].map(|word| word.chars().collect::<Vec<_>>());
    if b.len() < 3 {
        return false;
    }
    if a.len() < b.len() {
        return is_long || a.len() >= 3;
    }
    // Another first letter makes a relative, as in `hsplit` and `prelu`.
    if is_long && a[0] == b[0] {
        return true;
    }
    // What remains are a doubled letter and two that changed places.
    let is_doubled = a.len() > b.len();
    for letters in [&mut a, &mut b] {
        if is_doubled { letters.dedup() } else { letters.sort_unstable() }
    }
    a == b
}
