"""The arguments that cases may name. This module and `cases` need nothing but Python."""

from __future__ import annotations

from dataclasses import dataclass

# The sizes A, B and C, by their product N.
SIZES = {100: (4, 5, 5), 10**4: (20, 20, 25), 10**7: (200, 200, 250)}
LAYOUTS = ("dense", "stepped", "transposed")


@dataclass(frozen=True)
class Argument:
    values: str  # a kind that `inputs` knows, such as `normal`, or a bound of integers
    axes: str
    dtype: str | None = None  # if not the case's

    @property
    def rank(self) -> int:
        return self.axes.count(",") + 1


ARGUMENTS = {
    "x": Argument("normal", "A, B, C"),
    "y": Argument("normal", "A, B, C"),
    "p": Argument("positive", "A, B, C"),
    "q": Argument("positive", "A, B, C"),
    "v": Argument("normal", "N"),
    "unit": Argument("unit", "A, B, C"),
    "large": Argument("large", "A, B, C"),
    "holes": Argument("holes", "A, B, C"),
    "ratios": Argument("ratios", "N"),
    "grid": Argument("rising", "N"),
    "knots": Argument("rising", "C"),
    "side": Argument("normal", "SIDE"),
    "points": Argument("normal", "N // 3, 3"),
    "normals": Argument("normal", "N // 3, 3"),
    "normal": Argument("normal", "3"),
    "order": Argument("permutation", "N", "i64"),
    "rows": Argument("normal", "A * B, C"),
    "w": Argument("normal", "C, C"),
    "gain": Argument("positive", "C"),
    "bias": Argument("normal", "C"),
    "spread": Argument("positive", "B"),
    "centre": Argument("normal", "B"),
    "square_": Argument("definite", "A, B, B"),
    "tiny": Argument("normal", "N // 90, 3, 3"),
    "matrix": Argument("normal", "4 * B, 4 * B"),
    "definite": Argument("definite", "4 * B, 4 * B"),
    "targets": Argument("normal", "A * B"),
    "pairs": Argument("normal", "A, B, C, 2"),
    "long_pairs": Argument("normal", "N // 2, 2"),
    "image": Argument("normal", "2, A // 2, B, C"),
    "filters2": Argument("normal", "8, A // 2, 3, 3"),
    "filters1": Argument("normal", "8, B, 3"),
    "spreaders2": Argument("normal", "A // 2, 8, 4, 4"),
    "spreaders1": Argument("normal", "B, 8, 4"),
    "boxes": Argument("boxes", "N // 5, 4"),
    "scores": Argument("normal", "N // 5"),
    "m": Argument("2", "A, B, C", "bool"),
    "m2": Argument("2", "A, B, C", "bool"),
    "few": Argument("rare", "A, B, C", "bool"),
    "most": Argument("usual", "A, B, C", "bool"),
    "raw": Argument("256", "A, B, C * 4", "u8"),
    "keys": Argument("N // 10", "N", "i64"),
    "triples": Argument("A", "N // 4, 3", "i64"),
    "labels": Argument("C", "A, B", "i64"),
    "row_ids": Argument("A * B", "A * B", "i64"),
    "part_ids": Argument("3", "A * B", "i32"),
}
for axis, size in enumerate("ABC"):
    ARGUMENTS[f"ids{axis}"] = Argument(size, size, "i64")
    ARGUMENTS[f"along{axis}"] = Argument(size, "A, B, C", "i64")
    ARGUMENTS[f"mask{axis}"] = Argument("2", size, "bool")
    ARGUMENTS[f"counts{axis}"] = Argument("3", size, "i64")
