"""PaddleX's own predictors, around a stand-in for the model."""

import copy
import importlib

import numpy as np
import yaml
from paddlex.inference.pipelines.table_recognition import table_recognition_post_processing as table

# Each package's predictor, and the parts of its result to keep.
PREDICTORS = {
    "layout_analysis": ("LayoutAnalysisRunnerPredictor", ["boxes"]),
    "table_structure_recognition": (
        "TableRunnerPredictor",
        ["bbox", "structure", "structure_score"],
    ),
    "formula_recognition": ("FormulaRecRunnerPredictor", ["rec_formula"]),
    "image_unwarping": ("WarpRunnerPredictor", ["doctr_img"]),
    "text_detection": ("TextDetRunnerPredictor", ["dt_polys", "dt_scores"]),
    "anomaly_detection": ("UadRunnerPredictor", ["pred"]),
    "object_detection": ("DetRunnerPredictor", ["boxes"]),
    "keypoint_detection": ("KptRunnerPredictor", ["kpts"]),
    "instance_segmentation": ("InstanceSegRunnerPredictor", ["boxes", "masks"]),
    "image_feature": ("ImageFeatureRunnerPredictor", ["feature"]),
}


def record(case):
    recording = {"yml": yaml.safe_dump(case.settings, allow_unicode=True), "picture": case.image}

    def runner(x):
        recording["inputs"], recording["outputs"] = copy.deepcopy(x), case.run(x)
        return copy.deepcopy(recording["outputs"])  # PaddleX writes into them

    kind, keys = PREDICTORS[case.predictor]
    package = importlib.import_module(f"paddlex.inference.models.{case.predictor}.predictor")
    predictor = getattr(package, kind)(
        runner=runner,
        model_name=case.settings["Global"]["model_name"],
        model_config=yaml.safe_load(recording["yml"]),
    )
    (result,) = predictor(np.ascontiguousarray(case.image[..., ::-1]))
    recording["result"] = {key: result[key] for key in keys}
    if case.lines is not None:
        recording["lines"] = case.lines
        recording["result"]["html"] = _with_text(dict(recording["result"]), case)
    return recording


def _with_text(structure, case):
    """The steps of PaddleX's table pipeline that follow its text recognition."""
    matched = {}
    if structure["bbox"]:
        table.convert_table_structure_pred_bbox(structure, [0, 0], case.image.shape[:2])
        boxes = [box for box, _ in case.lines]
        matched = table.match_table_and_ocr(structure["cell_box_list"], boxes)
    return table.get_html_result(matched, [text for _, text in case.lines], structure["structure"])


def on_paddle(folder):
    from paddle import inference

    config = inference.Config(f"{folder}/inference.pdmodel", f"{folder}/inference.pdiparams")
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)

    def run(inputs):
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(inputs[0])
        predictor.run()
        return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]

    return run
