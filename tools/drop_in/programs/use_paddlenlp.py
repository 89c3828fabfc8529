"""Two of PaddleNLP's Taskflows, on the models that export_paddlenlp.py made."""

import zlib  # noqa: F401 (loaded after Paddle 2.6, it crashes)

import paddlenlp.taskflow.utils
from paddlenlp import Taskflow

from common import save

paddlenlp.taskflow.utils.DOWNLOAD_CHECK = True  # or the first Taskflow reports its use to Baidu
TEXTS = ["the crew rowed home", "rain is due in the north by noon", "prices fell"]

classify = Taskflow(
    "text_classification", task_path="classifier", is_static_model=True, batch_size=2
)
extract = Taskflow(
    "information_extraction",
    task_path="uie",
    is_static_model=True,
    schema=["place", "time"],
    max_seq_len=40,
    position_prob=0.75,
    batch_size=2,
)
# UIE passes its spans through a set, whose order depends on the last bits of their scores.
spans = [
    {kind: sorted(found, key=lambda span: span["probability"]) for kind, found in result.items()}
    for result in extract(TEXTS)
]
save(classes=classify(TEXTS), spans=spans)
