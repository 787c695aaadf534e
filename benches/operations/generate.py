"""Writes the Rust side of the cases. The build script of `peers/operations` runs this."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .arguments import ARGUMENTS
from .cases import CASES, UNTIMED, Case

TABLES = Path(__file__).parents[2] / "compiler/src/check/ops"


def missing() -> set[str]:
    """The operations in the compiler's tables that have no case."""
    rows = (re.findall(r'^    "(\w+)\(', path.read_text(), re.MULTILINE) for path in TABLES.rglob("*.rs"))
    listed = {name for names in rows for name in names}
    assert UNTIMED <= listed, "the compiler's tables have moved, or are written another way"
    return listed - UNTIMED - {case.operation for case in CASES}


def module(name: str, parameters: dict[str, tuple[str, int]], body: str) -> str:
    """A graph function of parameters with these types and ranks, and the code that times it."""
    declared = [f"{p}: {dtype}[{', '.join('?' * rank)}]" for p, (dtype, rank) in parameters.items()]
    lets = [
        f"let {p} = request.argument::<{dtype}, Dim<[usize; {rank}]>>({at})?;"
        for at, (p, (dtype, rank)) in enumerate(parameters.items())
    ]
    passed = [f"&{p}" for p in parameters]
    if "(rng," in body:
        declared.append("rng: &mut Rng")
        lets.append("let mut rng = SmallRng::seed_from_u64(0);")
        passed.append("&mut rng")
    return f"""
mod {name} {{
    use super::*;
    graph! {{ fn operation({", ".join(declared)}) -> _ {{ {body} }} }}
    pub fn run(request: &Request) -> Result<Value> {{
        {" ".join(lets)}
        request.time(|| operation({", ".join(passed)}))
    }}
}}"""


def source(modules: dict[str, tuple[dict[str, tuple[str, int]], str]]) -> str:
    imports = "prelude::*, half::f16, ndarray::Dim, rand::{SeedableRng, rngs::SmallRng}"
    table = "".join(f'("{name}", case{index}::run),' for index, name in enumerate(modules))
    code = "".join(module(f"case{index}", *parts) for index, parts in enumerate(modules.values()))
    return f"use shapewise::{{{imports}}};\nconst CASES: &[Case] = &[{table}];{code}\n"


def parameters(case: Case) -> dict[str, tuple[str, int]]:
    return {name: (ARGUMENTS[name].dtype or case.dtype, ARGUMENTS[name].rank) for name in case.arguments}


if __name__ == "__main__":
    modules = {case.name: (parameters(case), case.shapewise) for case in CASES}
    assert len(modules) == len(CASES), "two cases share a name"
    Path(os.environ["OUT_DIR"], "cases.rs").write_text(source(modules))
