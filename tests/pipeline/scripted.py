"""A PaddleOCR-VL checkpoint that answers each prompt with words of the test's choice."""

from itertools import pairwise

from record_checkpoints import SMALL_VL
from seeded_checkpoints import seeded_weights, write_checkpoint, write_processor

END = "</s>"
CONFIG = SMALL_VL | {"hidden_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
TEMPLATE = "User: <|IMAGE_PLACEHOLDER|>{{ messages[0].content[1].text }}"
ANSWERS = {
    "OCR:": ["If ", r"\(a_1<b\)", " costs $5", END],
    "Table Recognition:": ["<fcel>#1", "A&B", "<lcel>", "<nl>#1", "<fcel>#2", "=1", "<ecel>", END],
    "Formula Recognition:": [r"\[", "x^2", r"\]", END],
    "Chart Recognition:": ["Year | Tons", END],
    "Seal Recognition:": ["Harbor", END],
}


def scripted(folder, answers=ANSWERS):
    """Its layers add nothing, so each token alone gives the next. A word that recurs is a cycle."""
    words = dict.fromkeys(word for answer in answers.values() for word in answer if word != END)
    folder.mkdir(parents=True, exist_ok=True)
    ids = write_processor(folder, CONFIG, words, TEMPLATE, min_pixels=3136, max_pixels=50176)
    weights = {name: 0 * x for name, x in seeded_weights(CONFIG).items()}
    weights["model.norm.weight"] += 1
    weights["model.embed_tokens.weight"][range(96), range(96)] = 1
    for prompt, answer in answers.items():
        for word, following in pairwise([prompt, *answer]):
            weights["lm_head.weight"][ids[following], ids[word]] = 1
    return write_checkpoint(folder, CONFIG, weights)
