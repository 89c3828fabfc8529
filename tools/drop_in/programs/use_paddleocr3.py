"""paddleocr 3's modules. The PP-OCRv5 programs have seeded weights, so they read no real text."""

import sys
from pathlib import Path

import cv2
from paddleocr import TextDetection, TextLineOrientationClassification, TextRecognition

from common import CORPUS, PAGE, lines_of_page, save

sys.path.append(str(CORPUS))


def seeded(kind):
    from corpus import Case

    folder = Case(CORPUS / "architectures" / f"ppocrv5_mobile_{kind}-pir").lay_out(Path(kind))
    return {"model_name": f"PP-OCRv5_mobile_{kind}", "model_dir": str(folder)}


def fields(results, *names):
    return [{name: result[name] for name in names} for result in results]


orientation = TextLineOrientationClassification(
    model_name="PP-LCNet_x0_25_textline_ori",
    model_dir=str(CORPUS / "trained" / "pplcnet_textline_ori"),
)
# With the usual threshold, seeded weights mark the whole picture as one region, which is dropped.
detection = TextDetection(**seeded("det"), thresh=0.75, box_thresh=0.6)
top = cv2.imread(PAGE)[:330, :760]
lines = lines_of_page()
save(
    orientation=fields(orientation.predict(lines, batch_size=3), "label_names", "scores"),
    detection=fields(detection.predict(top), "dt_polys", "dt_scores"),
    recognition=fields(
        TextRecognition(**seeded("rec")).predict(lines, batch_size=3), "rec_text", "rec_score"
    ),
)
