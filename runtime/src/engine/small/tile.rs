//! How a small product is cut into tiles that fit in registers. All of it runs while compiling.

/// The vectors of sums that a tile may hold, leaving registers for its operands.
pub const SUMS: usize = 12;
/// The independent sums that keep two multiply-add units busy.
pub const IN_FLIGHT: usize = 8;

/// The constant measures of a tile.
pub struct Tile {
    /// The elements in a row.
    pub width: usize,
    /// The vectors in a row.
    pub columns: usize,
    /// The vectors in all.
    pub size: usize,
    /// How many interleaved sums along `K` each vector has.
    pub splits: usize,
}

impl Tile {
    /// A tile of an `[m, k]` by `[k, n]` product, perhaps cut short by the right or bottom edge.
    pub const fn new(
        m: usize,
        k: usize,
        n: usize,
        lanes: usize,
        right: bool,
        bottom: bool,
    ) -> Self {
        let (height, width) = (tile_height(m, n, lanes), tile_width(m, n, lanes));
        let height = if bottom { m % height } else { height };
        let width = if right { n % width } else { width };
        let columns = width.div_ceil(lanes);
        Self { width, columns, size: height * columns, splits: splits(height * columns, k) }
    }
}

/// The size of the fewest equal parts, of at most `limit`, that cover `len`.
const fn even_part(len: usize, limit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit))
}

/// The elements across a tile. One row streams `b` from memory; more keep a row of it in registers.
pub const fn tile_width(m: usize, n: usize, lanes: usize) -> usize {
    let limit = match m {
        1 => SUMS,
        2 => 4,
        _ => 3,
    };
    even_part(n.div_ceil(lanes), limit) * lanes
}

/// The rows in a tile.
pub const fn tile_height(m: usize, n: usize, lanes: usize) -> usize {
    even_part(m, SUMS / (tile_width(m, n, lanes) / lanes))
}

/// Into how many parts each of `sums` sums of `terms` terms is split, to hide their latency.
pub const fn splits(sums: usize, terms: usize) -> usize {
    let mut splits = 1;
    while 2 * splits * sums <= IN_FLIGHT && 8 * splits <= terms {
        splits *= 2;
    }
    splits
}
