"""PaddleDetection's deployment, on three detectors with seeded weights.

Its deploy/python/infer.py is not in the package. This makes that script's calls, on the
package's own transforms. Later releases of the script import `ppdet.modeling`, as this does.
"""

from pathlib import Path

import numpy as np
import paddle
import ppdet.modeling  # noqa: F401
from paddle.inference import Config, create_predictor
from ppdet.data.transform import Decode, NormalizeImage, Permute, Resize

from common import images, laid_out, save

SIZES = {
    "yolov3_darknet53": [160, 160],
    "rtdetr_l": [128, 416],
    "faster_rcnn_r50_fpn": [128, 160],
}


def predictor_for(folder):
    config = Config(str(folder / "model.pdmodel"), str(folder / "model.pdiparams"))
    config.disable_gpu()
    config.set_cpu_math_library_num_threads(1)
    config.disable_glog_info()
    config.enable_memory_optim()
    config.switch_use_feed_fetch_ops(False)
    return create_predictor(config)


def detect(model, paths):
    samples = [{"im_file": str(path)} for path in paths]
    for step in (Decode(), Resize(SIZES[model], keep_ratio=False), NormalizeImage(), Permute()):
        samples = step(samples)
    predictor = predictor_for(laid_out(f"architectures/{model}-pdmodel"))
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(np.float32([x[name] for x in samples]))
    predictor.run()
    boxes, counts = (
        predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
    )
    each = np.split(boxes, np.cumsum(counts)[:-1])
    return {"counts": counts, "best": [rows[np.argsort(-rows[:, 1])[:5]] for rows in each]}


paddle.enable_static()
paths = sorted(Path(images()).iterdir())
save(**{model: detect(model, paths) for model in SIZES})
