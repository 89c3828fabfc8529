"""Images of lines of known wording, blurred and noisy. The same seed gives the same lines."""

import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WORDS = """
    anchor balance bridge button cabin canal cargo chapter copper current daily delivery depth
    dozen eight engine exact ferry field fifty freight garden harbour height invoice island jacket
    journey kettle kitchen ladder lemon letter little market middle morning narrow north number
    office orange order oxygen packet paper pencil price puzzle quarter quick receipt river rope
    saddle signal silver station summer table ticket timber total tunnel umbrella unit valley
    village voyage water weight window winter yellow yield zero zinc
"""


def drawn_lines(count: int, seed: int = 0) -> Iterator[tuple[str, np.ndarray]]:
    """Each line's wording, and its RGB image."""
    rng = random.Random(seed)
    for _ in range(count):
        wording = " ".join(_word(rng) for _ in range(rng.randint(2, 4)))
        yield wording, _image(wording, rng)


def _word(rng: random.Random) -> str:
    word = rng.choice(WORDS.split())
    amount = f"{rng.uniform(0, 1000):.2f}"
    code = f"{word[:2].upper()}-{rng.randrange(10_000)}"
    forms = {word: 8, word.capitalize(): 4, word.upper(): 2, amount: 1, code: 1}
    return rng.choices(list(forms), list(forms.values()))[0]


def _image(wording: str, rng: random.Random) -> np.ndarray:
    size = rng.randint(16, 36)
    font = ImageFont.load_default(size)  # It comes with Pillow, so every machine has it.
    paper = tuple(rng.randint(180, 255) for _ in range(3))
    ink = tuple(rng.randint(0, 90) for _ in range(3))
    image = Image.new("RGB", (int(font.getlength(wording)) + size, size * 3 // 2), paper)
    ImageDraw.Draw(image).text((size / 2, image.height / 2), wording, ink, font, anchor="lm")
    blurred = image.filter(ImageFilter.GaussianBlur(size * rng.uniform(0.02, 0.07)))
    noise = np.random.default_rng(rng.getrandbits(32)).normal(size=np.shape(blurred))
    return (np.asarray(blurred) + rng.uniform(4, 20) * noise).clip(0, 255).astype(np.uint8)
