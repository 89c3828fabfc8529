"""Record how PaddleX 1 and 2 follow a `model.yml`, for tests/pipeline/paddlex/model_yml.

    PYTHON tools/families/record_model_yml.py

PYTHON is 3.7, with `paddlex==1.3.11` or `paddlex==2.1.0`, installed with `--no-deps`, and `chardet
colorama opencv-python-headless pillow pycocotools pyyaml requests scipy shapely six tqdm`. Run it
once with each. PaddleX's own deployment predictor runs around made-up outputs, without Paddle.
"""

import copy
import os
import sys
import tempfile
import types
from importlib.machinery import ModuleSpec
from pathlib import Path

import numpy as np
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from families.case import patches
from families.model_yml import CASES, LABELS, SIZES
from families.record import save

ABSENT = ("paddle", "paddleslim", "visualdl", "sklearn", "psutil", "xlwt", "openpyxl", "filelock")
NETWORKS = ("paddlex.ppdet", "paddlex.ppcls", "paddlex.paddleseg", "paddlex.interpret")


class Anything(type):
    """A class that can be called, derived from or used as a decorator, as can all its members."""

    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Anything(name, (), {})

    def __call__(cls, *arguments, **keywords):
        return cls

    def __gt__(cls, count):  # of processes
        return False

    def __contains__(cls, device):
        return False

    def __enter__(cls):
        return cls

    def __exit__(cls, *error):
        return False


class AbsentModules:
    def find_spec(self, name, *_):
        is_absent = name.partition(".")[0] in ABSENT or name.startswith(NETWORKS)
        return ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec):
        module = types.ModuleType(spec.name)
        module.__getattr__ = lambda name: getattr(Anything(name, (), {}), name)
        module.__version__ = "2.2.0"
        module.default_collate_fn = lambda rows: {
            k: np.stack([x[k] for x in rows]) for k in rows[0]
        }
        return module

    def exec_module(self, module):
        pass


def main():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    sys.meta_path.insert(0, AbsentModules())
    import paddlex

    version = int(paddlex.__version__[0])
    random = np.random.default_rng(version)
    cases = [case for case in CASES if case.version == version]
    recordings = [record(paddlex, case, patches(random, size)) for case in cases for size in SIZES]
    save(f"model_yml/{version}", recordings)


def describe(paddlex, case):
    """The file, with every setting of each step as PaddleX saves it."""
    if case.version == 1:
        module = getattr(paddlex, {"cl": "cls", "de": "det", "se": "seg"}[case.kind[:2]]).transforms
    else:
        module = paddlex.transforms
    labels = ["background", *LABELS] if case.version == 1 and "RCNN" in case.model else LABELS
    settings = {
        "Model": case.model,
        "Transforms": [{name: vars(getattr(module, name)(**given))} for name, given in case.steps],
        "_Attributes": {"labels": labels, "model_type": case.kind, "num_classes": len(labels)},
        "_init_params": {"num_classes": len(labels), **case.parameters},
        "status": "Infer",
        "version": paddlex.__version__,
    }
    if case.version == 1:
        settings["TransformsMode"] = "BGR" if case.kind == "segmenter" else "RGB"
    return yaml.dump(settings)


def record(paddlex, case, image):
    recording = {"yml": describe(paddlex, case), "picture": image, "kind": case.kind}

    class Predictor(paddlex.deploy.Predictor):
        def create_predictor(self, *arguments, **keywords):
            return None

        def raw_predict(self, inputs):
            fed = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
            outputs = case.run(case, fed["image"].shape[2:], image.shape[:2])
            recording.update(inputs=copy.deepcopy(fed), outputs=copy.deepcopy(outputs))
            return [(x, [[0, len(x)]]) for x in outputs] if case.version == 1 else outputs

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.yml").write_text(recording["yml"])
        result = Predictor(folder).predict(np.ascontiguousarray(image[..., ::-1]), topk=5)
    recording["result"] = result["label_map"] if case.kind == "segmenter" else result
    return recording


if __name__ == "__main__":
    main()
