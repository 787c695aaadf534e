//! Statements that bind copies of variables: alone, or as the parts of a tuple, list or struct.
//!
//! Each part joins the scope under its path, so that every template can read it or assign to it.

use super::blanks::{Origin, Variable, pick};
use super::draft::{Draft, Purpose};

/// `$#` is the new name, and `$x` and `$y` are two float variables, which may be the same one.
/// `$X` and `$Y` are their types with a generic for each size, and `$A` and `$B` list those generics.
struct Aggregate {
    items: &'static str,
    statement: &'static str,
    /// The paths of the parts that have the type of `$x`, and of those that have the type of `$y`.
    parts: [&'static [&'static str]; 2],
    /// The origin of a part, from the name of `$x` or `$y`.
    origin: fn(String) -> Origin,
}

const TUPLE: Aggregate = Aggregate {
    items: "",
    statement: "let $# = ($x, $y);",
    parts: [&[".0"], &[".1"]],
    origin: Origin::Copy,
};
const LIST: Aggregate =
    Aggregate { statement: "let $# = [$x, $x];", parts: [&["[0]", "[1]"], &[]], ..TUPLE };
const PAIR: Aggregate = Aggregate {
    items: "struct Pair$#<$A, $B> { a: $X, b: $Y }\n",
    statement: "let $# = Pair$# { a: $x, b: $y };",
    parts: [&[".a"], &[".b"]],
    origin: Origin::Copy,
};
const NET: Aggregate = Aggregate {
    items: "struct Layer$#<$A> { w: $X }\n\
            struct Net$#<$A, $B> { layers: [Layer$#<$A>; 2], b: $Y }\n",
    statement: "let $# = Net$# { layers: [Layer$# { w: $x }, Layer$# { w: $x }], b: $y };",
    parts: [&[".layers[0].w", ".layers[1].w"], &[".b"]],
    origin: Origin::Copy,
};

const AGGREGATES: &[Aggregate] = &[
    TUPLE,
    Aggregate { statement: "let ($#a, $#b) = ($x, $y);", parts: [&["a"], &["b"]], ..TUPLE },
    Aggregate { statement: "let $# = (-$x, -$y);", origin: |_| Origin::Fresh, ..TUPLE },
    LIST,
    Aggregate { statement: "let $# = [$x; 2];", ..LIST },
    Aggregate { statement: "let $# = [for _ in 0..2 { $x }];", ..LIST },
    Aggregate { statement: "let $# = [zeros_like($x); 2];", origin: |_| Origin::Fresh, ..LIST },
    PAIR,
    Aggregate {
        items: "struct Pair$#<$A, $B> { a: $X, b: $Y }\n\
                fn pair$#<$A, $B>(a: $X, b: $Y) -> Pair$#<$A, $B> { Pair$# { a, b } }\n",
        statement: "let $# = pair$#($x, $y);",
        origin: |_| Origin::PerhapsCopy,
        ..PAIR
    },
    NET,
    Aggregate { statement: "let $# = Net$# { layers: [Layer$# { w: $x }; 2], b: $y };", ..NET },
];

impl Draft<'_> {
    pub(super) fn aggregate(&mut self) {
        let x = self.float_tensor();
        let y = if self.rng.bool() { x.clone() } else { self.float_tensor() };
        let Aggregate { items, statement, parts, origin } = self.rng.choice(AGGREGATES).unwrap();
        let name = self.next_name();
        let [a, b] = [("A", &x), ("B", &y)].map(|(letter, source)| {
            (0..source.sizes.len()).map(|i| format!("{letter}{i}")).collect::<Vec<_>>().join(", ")
        });
        let types = [format!("{}[{a}]", x.dtype), format!("{}[{b}]", y.dtype)];
        let blanks = ["$#", "$x", "$y", "$A", "$B", "$X", "$Y"];
        let fillings = [&name, &x.name, &y.name, &a, &b, &types[0], &types[1]];
        let [items, mut line] = [items, statement].map(|template| {
            let pairs = blanks.iter().zip(fillings);
            pairs.fold(template.to_string(), |text, (blank, filling)| text.replace(blank, filling))
        });
        let is_mutable = statement.starts_with("let $#") && self.rng.u8(..4) == 0;
        if is_mutable {
            line = line.replacen("let", "let mut", 1);
        }
        let mut declared = Vec::new();
        for (source, paths) in [&x, &y].into_iter().zip(parts) {
            declared.extend(paths.iter().map(|path| Variable {
                name: format!("{name}{path}"),
                is_mutable,
                is_exact: source.is_exact && !is_mutable,
                origin: origin(source.name.clone()),
                ..source.clone()
            }));
        }
        if self.try_out(&items, &line).is_some() {
            self.items += &items;
            self.keep(&line, declared);
        }
    }

    /// Copies a variable or a whole aggregate, sometimes through `stop_gradient`.
    pub(super) fn copy(&mut self) {
        let (source, name) = (self.float_tensor(), self.next_name());
        let place = pick(self.rng, &source.places());
        let is_stopped = self.purpose == Purpose::Gradients && self.rng.u8(..4) == 0;
        let part = |x: &Variable| {
            let name = format!("{name}{}", x.name.strip_prefix(place)?);
            let origin = if is_stopped { Origin::Fresh } else { Origin::Copy(x.name.clone()) };
            Some(Variable { name, is_mutable: false, origin, ..x.clone() })
        };
        let declared = self.scope.iter().filter_map(part).collect();
        let value = if is_stopped { format!("stop_gradient({place})") } else { place.into() };
        let line = format!("let {name} = {value};");
        if self.try_out("", &line).is_some() {
            self.keep(&line, declared);
        }
    }

    fn float_tensor(&mut self) -> Variable {
        let is_suitable = |x: &&Variable| x.dtype.is_float() && !x.sizes.is_empty();
        let suitable: Vec<_> = self.scope.iter().filter(is_suitable).collect();
        pick(self.rng, &suitable).clone()
    }
}
