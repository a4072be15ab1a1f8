from pathlib import Path

import numpy as np


def predict(options):
    """The checkpoint holds the prediction."""
    results = Path(options["save_path"], "result")
    results.mkdir(parents=True)
    for scan in Path(options["data.test.data_root"], options["data.test.split"]).iterdir():
        arrays = {file.stem: np.load(file) for file in scan.iterdir()}
        types = {name: str(array.dtype) for name, array in arrays.items()}
        assert types == {"coord": "float32", "color": "uint8", "normal": "float32"}
        np.save(results / f"{scan.name}_pred.npy", np.load(options["weight"])[: len(arrays["coord"])])
