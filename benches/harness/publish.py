"""Turn files written by `benches/run --json` into Markdown tables, and a chart of the ratios."""

from __future__ import annotations

import argparse
import json
import math
import xml.etree.ElementTree as ET
from pathlib import Path

from harness.compare import RATIO_CAP, Entry
from harness.peers import SHAPEWISE
from harness.report import Document, cell, fraction, mean_lines, ratio

LEFT, WIDTH, TOP, BAR, GAP = 190, 760, 56, 12, 8
COLOURS = "#2b6cb0", "#dd6b20", "#38a169", "#805ad5"


def title(document: Document) -> str:
    return "1 thread" if document["threads"] == 1 else f"{document['threads']} threads"


def markdown(document: Document) -> str:
    def row(name: str, entry: Entry) -> list[str]:
        times = [cell(entry["peers"].get(peer)) for peer in (SHAPEWISE, entry["rival"])]
        limit = [f"{fraction(entry, SHAPEWISE)} ({entry['bound']['limit']})"] if "bound" in entry else []
        return [f"`{name}`", times[0], entry["rival"] or "-", times[1], ratio(entry), *limit]

    header = ["Workload", "Shapewise", "Fastest other", "Its time", "Ratio"]
    rule = ["---", "--:", "---", "--:", "--:"]
    if "limits" in document:
        header, rule = [*header, "Fraction of the limit"], [*rule, "---"]
    rows = [header, rule, *(row(name, entry) for name, entry in document["workloads"].items())]
    lines = [f"### {title(document)}, {document['processor']}", "", *(f"| {' | '.join(r)} |" for r in rows)]
    if means := mean_lines(document):
        lines += ["", f"Geometric means, with each ratio capped at {RATIO_CAP:g}x:", ""]
        lines += [f"- {line}" for line in means]
    return "\n".join(lines)


def chart(documents: list[Document]) -> ET.Element:
    """Bars grow from 1x on a logarithmic axis, so a loss is as plain as a win."""
    ratios = [{name: e["ratio"] for name, e in d["workloads"].items() if e["ratio"]} for d in documents]
    names = list(dict.fromkeys(name for found in ratios for name in found))
    powers = [math.log2(r) for found in ratios for r in found.values()]
    low, high = math.floor(min([-0.5, *powers]) - 0.3), math.ceil(max([1, *powers]) + 0.3)
    pitch = BAR * len(documents) + GAP
    bottom = TOP + pitch * len(names)
    svg = ET.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {bottom + 28}")

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        ET.SubElement(svg, tag, named).text = text

    def label(text: str, x: float, y: float, anchor: str = "start", size: int = 12) -> None:
        add("text", text, x=x, y=y, text_anchor=anchor, font_size=size, font_family="sans-serif")

    def place(value: float) -> int:
        return round(LEFT + (WIDTH - LEFT - 30) * (math.log2(value) - low) / (high - low))

    add("rect", width="100%", height="100%", fill="white")
    label("Shapewise's speed over the fastest other engine", 12, 22, size=15)
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#333" if tick == 1 else "#ddd"
        add("line", x1=place(tick), x2=place(tick), y1=TOP - GAP, y2=bottom, stroke=colour)
        label(f"{tick:g}x", place(tick), bottom + 16, "middle")
    for row, name in enumerate(names):
        label(name, LEFT - 12, TOP + row * pitch + (pitch - GAP) // 2 + 4, "end")
    for i, (document, found) in enumerate(zip(documents, ratios)):
        colour = COLOURS[i % len(COLOURS)]
        add("rect", x=LEFT + 110 * i, y=30, width=BAR, height=BAR, fill=colour)
        label(title(document), LEFT + 110 * i + BAR + 5, 40)
        for name, value in found.items():
            y, (start, end) = TOP + names.index(name) * pitch + i * BAR, sorted([place(1), place(value)])
            add("rect", x=start, y=y, width=end - start, height=BAR - 1, fill=colour)
            label(f"{value:.2f}", end + 4, y + BAR - 2, size=10)
    return svg


def main() -> None:
    parser = argparse.ArgumentParser("python -m harness.publish", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="one for each number of threads")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="write the chart here")
    args = parser.parse_args()
    documents = [json.loads(path.read_text()) for path in args.results]
    print(*map(markdown, documents), sep="\n\n")
    if args.svg:
        svg = chart(documents)
        ET.indent(svg)
        args.svg.write_text(ET.tostring(svg, "unicode") + "\n")


if __name__ == "__main__":
    main()
