"""PaddleX's table pipeline on ruled tables, with trained SLANet+ and PP-OCRv4."""

from paddlex import create_pipeline
from paddlex.inference.pipelines import load_pipeline_config

import paddlex_models
from common import ruled_table, save

config = load_pipeline_config("table_recognition")
config.update(use_doc_preprocessor=False, use_layout_detection=False)
config["SubModules"]["TableStructureRecognition"].update(paddlex_models.table_structure())
ocr = config["SubPipelines"]["GeneralOCR"]["SubModules"]
ocr["TextDetection"].update(paddlex_models.text_detection())
ocr["TextRecognition"].update(paddlex_models.text_recognition())
pipeline = create_pipeline(config=config)

tables = [
    {name: table[name] for name in ("pred_html", "cell_box_list")}
    for size in [(4, 3), (7, 5)]
    for page in pipeline.predict(ruled_table(*size)[0])
    for table in page["table_res_list"]
]
save(tables=tables)
