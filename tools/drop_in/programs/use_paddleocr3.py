"""paddleocr 3: `PaddleOCR()` on the trained PP-OCRv4, then single modules.

The PP-OCRv5 programs have seeded weights, so they read no real text.
"""

import cv2
from paddleocr import PaddleOCR, TextDetection, TextLineOrientationClassification, TextRecognition

import paddlex_models
from common import CORPUS, PAGE, laid_out, lines_of_page, save


def seeded(kind):
    folder = laid_out(f"architectures/ppocrv5_mobile_{kind}-pir")
    return {"model_name": f"PP-OCRv5_mobile_{kind}", "model_dir": str(folder)}


def fields(results, *names):
    return [{name: result[name] for name in names} for result in results]


models = {
    "text_detection": paddlex_models.text_detection(),
    "text_recognition": paddlex_models.text_recognition(),
    "textline_orientation": {
        "model_name": "PP-LCNet_x0_25_textline_ori",
        "model_dir": str(CORPUS / "trained" / "pplcnet_textline_ori"),
    },
}
ocr = PaddleOCR(
    use_doc_orientation_classify=False,
    use_doc_unwarping=False,
    **{f"{stage}_{key}": value for stage in models for key, value in models[stage].items()},
)
orientation = TextLineOrientationClassification(**models["textline_orientation"])
# With the usual threshold, seeded weights mark the whole image as one region, which is dropped.
detection = TextDetection(**seeded("det"), thresh=0.75, box_thresh=0.6)
top = cv2.imread(PAGE)[:330, :760]
lines = lines_of_page()
pages = ocr.predict([cv2.imread(PAGE), cv2.rotate(top, cv2.ROTATE_180)])
save(
    pages=fields(pages, "rec_texts", "rec_scores", "rec_polys", "textline_orientation_angles"),
    orientation=fields(orientation.predict(lines, batch_size=3), "label_names", "scores"),
    detection=fields(detection.predict(top), "dt_polys", "dt_scores"),
    recognition=fields(
        TextRecognition(**seeded("rec")).predict(lines, batch_size=3), "rec_text", "rec_score"
    ),
)
