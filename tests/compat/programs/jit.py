"""`paddle.jit.load`, as Paddle's tutorials use it. Recorded with Paddle 3.3.1."""

import json
from pathlib import Path

import numpy as np
import paddle

PREFIX = Path(__file__).resolve().parents[3] / "examples" / "shapes" / "inference"
random = np.random.RandomState(0)

classifier = paddle.jit.load(str(PREFIX))
classifier.eval()
pictures = paddle.to_tensor(random.rand(2, 32, 32, 3), "float32").transpose([0, 3, 1, 2])
with paddle.no_grad():
    scores = classifier((pictures - 0.5) / 0.5)
best, labels = paddle.topk(scores, k=2)
seen = {
    "is a layer": isinstance(classifier, paddle.nn.Layer),
    "scores": [scores.shape, scores.dtype == paddle.float32, scores.numpy()],
    "best": [best.numpy(), labels.numpy(), int(scores[0].argmax())],
}
print(json.dumps(seen, default=np.ndarray.tolist))
