//! How a small matmul is cut into tiles that fit in registers. All of it runs while compiling.

/// The most accumulators in a tile. Of AVX2's 16 registers, that leaves four for the operands.
pub const MAX_ACCUMULATORS: usize = 12;
/// The independent accumulators that keep two multiply-add units with a latency of four cycles busy.
pub const IN_FLIGHT: usize = 8;

/// The sizes of a tile, all of which are constants.
pub struct RegisterTile {
    /// The elements in a row.
    pub width: usize,
    /// The vectors in a row.
    pub columns: usize,
    /// The vectors in all.
    pub size: usize,
    /// How many accumulators each vector of results has. They alternate along `K`.
    pub splits: usize,
}

impl RegisterTile {
    /// A tile of an `[m, k]` by `[k, n]` matmul, perhaps cut short by the right or bottom edge.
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

/// The elements across a tile. With one row, each vector of `b` is used once and needs no register.
/// With more, a row of `b` stays in the four spare registers, of which taller tiles need one for `a`.
pub const fn tile_width(m: usize, n: usize, lanes: usize) -> usize {
    let limit = match m {
        1 => MAX_ACCUMULATORS,
        2 => 4,
        _ => 3,
    };
    even_part(n.div_ceil(lanes), limit) * lanes
}

/// The rows in a tile.
pub const fn tile_height(m: usize, n: usize, lanes: usize) -> usize {
    even_part(m, MAX_ACCUMULATORS / (tile_width(m, n, lanes) / lanes))
}

/// How many accumulators each of so many sums gets, to hide the latency of a multiply-add. Each
/// keeps at least four of the `terms`, since the accumulators must be added up at the end.
pub const fn splits(sums: usize, terms: usize) -> usize {
    let mut splits = 1;
    while 2 * splits * sums <= IN_FLIGHT && 8 * splits <= terms {
        splits *= 2;
    }
    splits
}
