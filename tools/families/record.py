"""Record how PaddleX prepares images and decodes outputs, for tests/pipeline/paddlex.

    PYTHON tools/families/record.py                         every family
    PYTHON tools/families/record.py layout --count 300      more cases, for a wider check
    PYTHON tools/families/record.py --slanet-plus FOLDER    also run that model, on real Paddle

PYTHON needs `paddlex[ocr-core]==3.7.2 ftfy scikit-image shapely 'tokenizers<1'`, and for the model
`paddlepaddle`. The other families' outputs are made up, from seeds.

Releases of OpenCV simplify and fill polygons differently, so layout_masks and seals are recorded
for each: PaddleX's own, and the newest.
"""

import argparse
import json
import os
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

RECORDED = Path(__file__).resolve().parents[2] / "tests" / "pipeline" / "paddlex"


def main():
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"
    from families import documents, oracle, scenes

    makers = documents.CASES | scenes.CASES
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(makers))
    parser.add_argument("--count", type=int, default=8, help="cases for each family")
    parser.add_argument("--slanet-plus", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    for family in arguments.families or makers:
        random = np.random.default_rng(zlib.crc32(family.encode()))
        cases = [makers[family](random, number) for number in range(arguments.count)]
        save(family, [oracle.record(case) for case in cases])
    if arguments.slanet_plus:
        cases = documents.real_tables(oracle.on_paddle(arguments.slanet_plus))
        save("slanet_plus", [oracle.record(case) for case in cases])


def save(family, recordings):
    """One archive, in which `cases` is JSON that names the arrays."""
    arrays = {}

    def stored(value):
        if isinstance(value, np.generic):
            return value.item()
        key = f"{value.dtype}{list(value.shape)} {zlib.crc32(value.tobytes())}"
        arrays[key] = value
        return {"array": key}

    cases = json.dumps(recordings, default=stored).encode()
    if family in ("layout_masks", "seals"):
        family += f"@{cv2.__version__}"
    np.savez_compressed(RECORDED / f"{family}.npz", cases=cases, **arrays)
    print(f"{family}: {len(recordings)} cases")


if __name__ == "__main__":
    main()
