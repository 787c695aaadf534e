"""Write the sample files beside this one, with NumPy."""

import os
import zipfile

import numpy as np

os.chdir(os.path.dirname(os.path.abspath(__file__)))
x = np.arange(6, dtype="f4").reshape(2, 3) / 2
arrays = {"x": x, "labels": np.array([7, -1], "i4"), "scale.gain": 0.25, "names": ["cat", "dog"]}
np.savez("plain", **arrays)
np.savez_compressed("compressed", **arrays)
np.savez_compressed("fortran_big_endian", **{**arrays, "x": np.asfortranarray(x.astype(">f8"))})

# As the Finder compresses a folder's files.
with zipfile.ZipFile("plain.npz") as old, zipfile.ZipFile("rezipped.npz", "w", zipfile.ZIP_DEFLATED) as new:
    for name in old.namelist():
        new.writestr(name, old.read(name))
        new.writestr(f"__MACOSX/._{name}", b"\0\5\26\7")
    new.comment = b"A comment that is no metadata"
with zipfile.ZipFile("pytorch.npz", "w") as new:
    new.writestr("archive/data.pkl", b"\x80\x02}.")
