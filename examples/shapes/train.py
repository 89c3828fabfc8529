"""Train the example classifier with Paddle, on images drawn here, and export it to this folder.

    pip install paddlepaddle==3.3.1 setuptools
    python train.py

It takes under two minutes on one core. Only this script needs Paddle; running the model does not.
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
COLORS = {"red": (215, 50, 45), "green": (45, 165, 75), "blue": (50, 90, 215)}
SHAPES = ["circle", "square", "triangle", "cross"]
LABELS = [f"{color} {shape}" for color in COLORS for shape in SHAPES]
SIDE = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAINING_IMAGES, TEST_IMAGES, EPOCHS, BATCH = 9000, 1200, 9, 50

INFERENCE_YML = """\
Global:
  model_name: shapes
PreProcess:
  transform_ops:
  - ResizeImage:
      size: [{side}, {side}]
  - NormalizeImage:
      channel_num: 3
      mean: {mean}
      std: {std}
      order: ''
      scale: {scale}
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 3
    label_list:
{labels}
"""


def outline(shape: str) -> np.ndarray:
    """The corners of a shape that fits the unit circle."""
    if shape == "cross":
        arm = np.array([0.95 - 0.28j, 0.95 + 0.28j, 0.28 + 0.28j])
        return np.concatenate([arm * 1j**turn for turn in range(4)])
    corners = {"circle": 60, "square": 4, "triangle": 3}[shape]
    return np.exp(2j * np.pi * np.arange(corners) / corners)


def draw(label: str, side: int, rng: np.random.Generator) -> Image.Image:
    """One shape, of random size, place, angle and shade, on a gray of random lightness."""
    color, shape = label.split()
    background = rng.uniform(10, 245) + rng.uniform(-10, 10, 3)
    fill = np.array(COLORS[color]) + rng.uniform(-40, 40, 3)
    radius = rng.uniform(0.26, 0.46)
    center = complex(*rng.uniform(radius, 1 - radius, 2))
    points = side * (center + radius * outline(shape) * np.exp(2j * np.pi * rng.random()))
    image = Image.new("RGB", (side, side), tuple(int(v) for v in background))
    corners = [(point.real, point.imag) for point in points]
    ImageDraw.Draw(image).polygon(corners, fill=tuple(int(v) for v in fill))
    return image


def data_set(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    classes = np.arange(count) % len(LABELS)
    # Libraries differ in how they shrink an image, so the model sees both hard and soft edges.
    filters = [Image.Resampling.NEAREST, Image.Resampling.BILINEAR]
    images = [
        draw(LABELS[index], 3 * SIDE, rng).resize((SIDE, SIDE), filters[rng.integers(2)])
        for index in classes
    ]
    pixels = np.stack(images) / 255 + rng.normal(0, 0.01, (count, SIDE, SIDE, 3))
    return ((pixels - MEAN) / STD).transpose(0, 3, 1, 2).astype("float32"), classes


def network() -> nn.Layer:
    def block(inputs: int, outputs: int, stride: int) -> list[nn.Layer]:
        conv = nn.Conv2D(inputs, outputs, 3, stride, padding=1, bias_attr=False)
        return [conv, nn.BatchNorm2D(outputs), nn.ReLU()]

    convs = [*block(3, 16, 2), *block(16, 24, 1), *block(24, 32, 2), *block(32, 48, 1)]
    return nn.Sequential(*convs, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(48, len(LABELS)))


def train(net: nn.Layer, rng: np.random.Generator) -> None:
    pixels, classes = data_set(TRAINING_IMAGES, rng)
    rate = paddle.optimizer.lr.CosineAnnealingDecay(0.01, EPOCHS * TRAINING_IMAGES // BATCH)
    optimizer = paddle.optimizer.Adam(rate, parameters=net.parameters())
    for epoch in range(EPOCHS):
        for rows in rng.permutation(TRAINING_IMAGES).reshape(-1, BATCH):
            logits = net(paddle.to_tensor(pixels[rows]))
            loss = nn.functional.cross_entropy(logits, paddle.to_tensor(classes[rows]))
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
        print(f"epoch {epoch + 1}: loss {float(loss):.3f}")


def export(net: nn.Layer) -> None:
    spec = paddle.static.InputSpec([None, 3, None, None], "float32", "x")
    paddle.jit.save(net, str(HERE / "inference"), input_spec=[spec])
    (HERE / "inference.pdiparams.info").unlink(missing_ok=True)
    labels = "\n".join(f"    - {label}" for label in LABELS)
    settings = {"side": SIDE, "mean": list(MEAN), "std": list(STD), "scale": 1 / 255}
    (HERE / "inference.yml").write_text(INFERENCE_YML.format(labels=labels, **settings))


def main() -> None:
    paddle.seed(0)
    rng = np.random.default_rng(0)
    net = network()
    train(net, rng)
    classifier = nn.Sequential(net, nn.Softmax())
    classifier.eval()
    pixels, classes = data_set(TEST_IMAGES, rng)
    guesses = classifier(paddle.to_tensor(pixels)).numpy().argmax(axis=1)
    print(f"accuracy on {TEST_IMAGES} new images: {np.mean(guesses == classes):.1%}")
    export(classifier)
    sample = draw("red triangle", 512, np.random.default_rng(4))
    sample.resize((128, 128), Image.Resampling.LANCZOS).save(HERE / "sample.png")


if __name__ == "__main__":
    main()
