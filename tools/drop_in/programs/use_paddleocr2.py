"""paddleocr 2 on the PP-OCRv4 models: the whole pipeline, then each stage alone."""

import cv2
from paddleocr import PaddleOCR

from common import CORPUS, PAGE, lines_of_page, save

ocr = PaddleOCR(
    det_model_dir=str(CORPUS / "trained" / "ppocrv4_det"),
    cls_model_dir=str(CORPUS / "trained" / "ppocr_v2_cls"),
    rec_model_dir=str(CORPUS / "trained" / "ppocrv4_rec"),
    use_angle_cls=True,
)
top = cv2.imread(PAGE)[:330, :760]
save(
    page=ocr.ocr(PAGE),
    upside_down=ocr.ocr(cv2.rotate(top, cv2.ROTATE_180)),
    direction=[ocr.ocr(line, det=False, rec=False) for line in lines_of_page()],
    recognition=[ocr.ocr(line, det=False, cls=False) for line in lines_of_page()],
)
