"""rapidocr-paddle with its own models and default settings: detection, direction, recognition."""

import cv2
from rapidocr_paddle import RapidOCR

from common import PAGE, save

ocr = RapidOCR()
top = cv2.imread(PAGE)[:330, :760]
save(page=ocr(PAGE)[0], upside_down=ocr(cv2.rotate(top, cv2.ROTATE_180))[0])
