#!/usr/bin/env python3
"""Checks that TensorFlow reads what `TfRecordWriter` writes, value for value.

It needs `cargo` and the `tensorflow` package, and runs the example `write_tfrecord`.
"""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import tensorflow as tf  # type: ignore

Values = dict[str, list[int] | list[float] | list[bytes]]

ROOT = Path(__file__).resolve().parent.parent
RECORDS = 300
FILES = {"plain.tfrecord": "", "gzip.tfrecord.gz": "GZIP", "zlib.tfrecord": "ZLIB", "sharded-*": "GZIP"}
FEATURES = {
    "id": tf.io.FixedLenFeature([1], tf.int64),
    "image/encoded": tf.io.FixedLenFeature([1], tf.string),
    "caption": tf.io.FixedLenFeature([1], tf.string),
    "tags": tf.io.RaggedFeature(tf.string),
    "mean": tf.io.FixedLenFeature([3], tf.float32),
    "boxes": tf.io.RaggedFeature(tf.float32),
    "labels": tf.io.RaggedFeature(tf.int64),
    "public": tf.io.FixedLenFeature([1], tf.int64),
    "rating": tf.io.FixedLenFeature([1], tf.float32, default_value=[-1.0]),
}


def photo(n: int) -> Values:
    """What the example's function of this name makes."""
    return {
        "id": [-(2**63) + n],
        "image/encoded": [bytes(i % 256 for i in range(n * n))],
        "caption": [f"Größe {n}".encode()],
        "tags": [b"tag"] * (n % 3),
        "mean": [n, -0.5, math.inf],
        "boxes": [i / 8 for i in range(n % 4 * 4)],
        "labels": [i**3 - 100 for i in range(n)],
        "public": [int(n % 2 == 0)],
        "rating": [n / 4 if n % 5 else -1.0],
    }


def read(path: Path, compression: str) -> list[Values]:
    records = []
    for record in tf.data.TFRecordDataset(str(path), compression):
        # protobuf's own parser is stricter than the one in `tf.io`.
        tf.train.Example.FromString(record.numpy())
        parsed = tf.io.parse_single_example(record, FEATURES)
        records.append({key: value.numpy().tolist() for key, value in parsed.items()})
    return records


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cargo", "run", "--quiet", "--example", "write_tfrecord", folder]
        subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        for pattern, compression in FILES.items():
            shards = sorted(Path(folder).glob(pattern))
            if not shards:
                sys.exit(f"{pattern} was not written")
            for index, path in enumerate(shards):
                expected = [photo(n) for n in range(index, RECORDS, len(shards))]
                if read(path, compression) != expected:
                    sys.exit(f"TensorFlow reads other values from {path.name}")
                print(f"TensorFlow {tf.__version__} reads the {len(expected)} records of {path.name}")


if __name__ == "__main__":
    main()
