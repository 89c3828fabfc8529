"""PaddleClas's deploy script, and its `PaddleClas` class, on PP-LCNet with seeded weights."""

import contextlib
import io
import runpy
import sys
from pathlib import Path

import paddleclas

from common import images, laid_out, save

PACKAGE = Path(paddleclas.__file__).parent

folder, inputs = laid_out("architectures/pplcnet-pdmodel"), images()
for suffix in ("pdmodel", "pdiparams"):
    (folder / f"model.{suffix}").rename(folder / f"inference.{suffix}")
labels = str(PACKAGE / "ppcls" / "utils" / "imagenet1k_label_list.txt")

sys.argv = ["predict_cls.py", "-c", str(PACKAGE / "deploy" / "configs" / "inference_cls.yaml")]
sys.argv += ["-o", f"Global.inference_model_dir={folder}", "-o", f"Global.infer_imgs={inputs}"]
sys.argv += ["-o", "Global.use_gpu=False", "-o", f"PostProcess.Topk.class_id_map_file={labels}"]
with contextlib.redirect_stdout(io.StringIO()) as printed:
    runpy.run_path(str(PACKAGE / "deploy" / "python" / "predict_cls.py"), run_name="__main__")

classifier = paddleclas.PaddleClas(
    inference_model_dir=str(folder), use_gpu=False, batch_size=2, class_id_map_file=labels
)
save(
    script=[line for line in printed.getvalue().splitlines() if "class id" in line],
    batches=list(classifier.predict(inputs)),
)
