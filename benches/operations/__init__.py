"""The benchmark of every operation. See ../README.md."""
