#!/usr/bin/env python3
"""Drives rust-analyzer, and checks what an editor would show.

    check_editor.py [--work FOLDER] [--repository] [SAMPLE.rs ..]

The samples are those of `tests/editor` by default. Their checks are their `//?` lines, in which a `|`
marks the cursor in a piece of the program.

    //? hover      let av|erage => f32 & D       the hover holds each part, and no `UInt` or `{unknown}`
    //? definition data - av|erage => let |average
    //? references let av|erage                  every other use of the word is found
    //? rename     let av|erage                  every use of the word is edited
    //? complete   data - average => data - ave| => average
    //? edit       data - average => data -      the checks below are of the sample with this one change

It also fails on any diagnostic, and if an edit inside the first block costs the server over a
second of processor time. `--repository` checks those two things on each example, or on the given files.
Without a `rust-analyzer` that runs, it unpacks Debian's into the work folder.
"""

import argparse
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EDIT_SECONDS = 1.0
PACKAGES = "rust-web-analyzer libstd-rust-web-1.96 libllvm22 libz3-4"


def server(work: Path) -> tuple[str, dict[str, str]]:
    env = dict(os.environ)
    if subprocess.run("rust-analyzer --version", shell=True, capture_output=True).returncode == 0:
        return "rust-analyzer", env
    if not (work / "rust-src").exists():
        version = subprocess.check_output(["rustc", "-V"], text=True).split()[1]
        script = f"""apt-get update -qq; apt-get download -qq {PACKAGES}
            for deb in *.deb; do dpkg-deb -x $deb server; done
            micromamba create -qy -p ./rust-src -c conda-forge rust-src={version}"""
        subprocess.run(["sh", "-ec", script], cwd=work, check=True)
    env["RUST_SRC_PATH"] = str(work / "rust-src/lib/rustlib/src/rust/library")
    env["LD_LIBRARY_PATH"] = str(work / "server/usr/lib/x86_64-linux-gnu")
    return str(work / "server/usr/bin/rust-analyzer"), env


class Editor:
    def __init__(self, work: Path, project: Path) -> None:
        program, env = server(work)
        env["CARGO_TARGET_DIR"] = str(work / "target")
        self.process = subprocess.Popen(
            [program],
            cwd=project,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.document = {"uri": ""}
        self.text, self.count = "", 0
        self.replies: queue.Queue[Any] = queue.Queue()
        self.ready, self.lock = threading.Event(), threading.Lock()
        threading.Thread(target=self.listen, daemon=True).start()
        capabilities = {
            "experimental": {"serverStatusNotification": True},
            "textDocument": {"diagnostic": {}},
        }
        options = {"checkOnSave": False, "cachePriming": {"enable": False}}
        self.ask(
            "initialize", rootUri=project.as_uri(), capabilities=capabilities, initializationOptions=options
        )
        self.send(method="initialized", params={})
        self.ready.wait(900)

    def open(self, file: Path) -> None:
        self.document, self.text = {"uri": file.as_uri()}, file.read_text()
        opened = self.document | {"languageId": "rust", "version": 0, "text": self.text}
        self.send(method="textDocument/didOpen", params={"textDocument": opened})

    def send(self, **message: Any) -> None:
        body = json.dumps(message | {"jsonrpc": "2.0"}).encode()
        assert self.process.stdin
        with self.lock:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n" % len(body) + body)
            self.process.stdin.flush()

    def listen(self) -> None:
        assert self.process.stdout
        while header := self.process.stdout.readline():
            self.process.stdout.readline()
            message = json.loads(self.process.stdout.read(int(header.split(b":")[1])))
            if "method" not in message:
                self.replies.put(message)
            elif "id" in message:
                self.send(id=message["id"], result=None)
            elif message["method"] == "experimental/serverStatus" and message["params"]["quiescent"]:
                self.ready.set()

    def ask(self, method: str, **params: Any) -> Any:
        for _ in range(20):
            self.count += 1
            self.send(id=self.count, method=method, params=params)
            reply = self.replies.get(timeout=400)
            if reply.get("error", {}).get("code") not in (-32801, -32802):  # the content changed
                return reply.get("result")
            time.sleep(1)

    def about(self, what: str, **params: Any) -> Any:
        return self.ask(f"textDocument/{what}", textDocument=self.document, **params)

    def edit(self, text: str) -> None:
        self.text, self.count = text, self.count + 1
        changed = {
            "textDocument": self.document | {"version": self.count},
            "contentChanges": [{"text": text}],
        }
        self.send(method="textDocument/didChange", params=changed)

    def position(self, marked: str) -> dict[str, int]:
        at = self.text.index(marked.replace("|", "")) + marked.index("|")
        return {"line": self.text.count("\n", 0, at), "character": at - self.text.rfind("\n", 0, at) - 1}

    def seconds(self) -> float:
        """The processor time of the server and its macro expander."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = stat.read_text().rsplit(")", 1)[1].split()
            except OSError:
                continue
            if self.process.pid in (int(stat.parent.name), int(fields[1])):
                ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")


def check(editor: Editor, kind: str, marked: str, *wanted: str) -> tuple[bool, object]:
    """Whether it holds, and what the editor showed."""
    source = editor.text
    if kind == "complete":
        editor.edit(source.replace(marked, wanted[0].replace("|", "")))
        found = editor.about("completion", position=editor.position(wanted[0])) or {"items": []}
        editor.edit(source)
        labels = [item["label"] for item in found["items"]]
        return any(re.match(rf"{wanted[1]}\b", label) for label in labels), labels[:8]
    position = editor.position(marked)
    if kind == "definition":
        starts = [place["range"]["start"] for place in editor.about("definition", position=position) or []]
        return editor.position(wanted[0]) in starts, starts
    word = re.findall(r"\w*\|\w*", marked)[0].replace("|", "")
    uses = len(re.findall(rf"\b{word}\b", source))
    if kind == "references":
        places = editor.about("references", position=position, context={"includeDeclaration": True}) or []
        count = len({json.dumps(place) for place in places})
        return count == uses, f"{count} references of {uses} uses"
    if kind == "rename":
        found = editor.about("rename", position=position, newName="Zed" if word[0].isupper() else "zed") or {}
        edits = [e for change in found.get("documentChanges", []) for e in change["edits"]]
        edits += [e for change in found.get("changes", {}).values() for e in change]
        return len(edits) == uses, f"{len(edits)} edits of {uses} uses"
    shown = (editor.about("hover", position=position) or {"contents": {"value": ""}})["contents"]["value"]
    noise = ["{unknown}", "<Hex"] + ["UInt"] * ("UInt" not in wanted[0])
    return all(part in shown for part in wanted[0].split(" & ")) and not any(n in shown for n in noise), shown


Results = dict[str, tuple[bool, object]]


def check_file(editor: Editor) -> Results:
    """Checks that the open file has no diagnostics, and that an edit to it is cheap."""
    source, costs = editor.text, []
    found = editor.about("diagnostic")["items"]
    # Code that a `cfg` leaves out is only greyed.
    messages = [
        (d["range"]["start"]["line"] + 1, d["message"]) for d in found if d["code"] != "inactive-code"
    ]
    for n in range(3):
        editor.edit(source.replace("graph! {", f"graph! {{ fn added{n}(x: f32) -> f32 {{ x }}", 1))
        before = editor.seconds()
        editor.about("diagnostic")
        costs.append(editor.seconds() - before)
    editor.edit(source)
    cost = f"an edit costs {min(costs):.2f} s"
    return {"no diagnostics": (not messages, messages), cost: (min(costs) <= EDIT_SECONDS, "too much")}


def check_sample(editor: Editor, sample: Path) -> Results:
    lines = sample.read_text().splitlines(keepends=True)
    source = "".join(line for line in lines if not line.startswith("//?"))
    editor.edit(source)
    results, change = check_file(editor), ""
    for line in lines:
        if line.startswith("//?"):
            kind, rest = line[3:].strip().split(None, 1)
            if kind == "edit":
                old, new = rest.split(" => ")
                assert old in source, f"{sample.name} does not hold `{old}`"
                editor.edit(source.replace(old, new, 1))
                change = f" (with `{new}`)"
            else:
                results[f"{kind} {rest}{change}"] = check(editor, kind, *rest.split(" => "))
    return results


def report(file: Path, results: Results) -> bool:
    for name, (holds, shown) in results.items():
        if not holds:
            print(f"    {name}\n        got {' '.join(str(shown).split())[:400]}")
    passed, cost = sum(holds for holds, _ in results.values()), list(results)[1]
    print(f"{file.name}: {passed} of {len(results)} checks hold; {cost}", flush=True)
    return passed == len(results)


def sample_project(work: Path) -> Path:
    project = work / "sample"
    (project / "src").mkdir(parents=True, exist_ok=True)
    (project / "src/main.rs").write_text("fn main() {}\n")
    dependency = f"shapewise.path = {json.dumps(str(ROOT / 'runtime'))}"
    manifest = f'[package]\nname = "sample"\nedition = "2024"\n[workspace]\n[dependencies]\n{dependency}\n'
    (project / "Cargo.toml").write_text(manifest)
    return project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=ROOT / "target/editor")
    parser.add_argument("--repository", action="store_true")
    parser.add_argument("files", nargs="*", type=lambda text: Path(text).resolve())
    options = parser.parse_args()
    work, holds = options.work.resolve(), []
    work.mkdir(parents=True, exist_ok=True)
    project = ROOT if options.repository else sample_project(work)
    editor = Editor(work, project)
    try:
        if options.repository:
            for file in options.files or sorted((ROOT / "examples").rglob("*.rs")):
                if "graph! {" in file.read_text():
                    editor.open(file)
                    holds.append(report(file, check_file(editor)))
        else:
            editor.open(project / "src/main.rs")
            for file in options.files or sorted((ROOT / "tests/editor").glob("*.rs")):
                holds.append(report(file, check_sample(editor, file)))
    finally:
        editor.process.kill()
    return int(not all(holds))


if __name__ == "__main__":
    sys.exit(main())
