"""Exports a small text classifier and a small UIE, with seeded weights. It needs real Paddle."""

import string
import zlib  # noqa: F401 (loaded after Paddle 2.6, it crashes)
from pathlib import Path

import paddle
from paddle.static import InputSpec
from paddlenlp.transformers import UIE, ErnieConfig, ErnieForSequenceClassification, ErnieTokenizer

TOKENS = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *string.ascii_lowercase]
TOKENS += [f"##{letter}" for letter in string.ascii_lowercase]


class TextOnly(UIE):
    """Finds no span in the prompt, where one would make Taskflow depend on a set's order."""

    def forward(self, input_ids, token_type_ids, position_ids, attention_mask):
        starts, ends = UIE.forward(self, input_ids, token_type_ids, position_ids, attention_mask)
        is_text = token_type_ids.astype("float32")
        return starts * is_text, ends * is_text


def export(folder, network, architecture, *inputs):
    config = ErnieConfig(
        vocab_size=len(TOKENS),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.3,
        id2label={0: "sport", 1: "weather", 2: "trade"},
        architectures=[architecture],
    )
    model = network(config)
    model.eval()
    specs = [InputSpec([None, None], "int64", name) for name in inputs]
    paddle.jit.save(paddle.jit.to_static(model, specs), f"{folder}/model")
    config.save_pretrained(folder)
    Path("vocab.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    ErnieTokenizer("vocab.txt").save_pretrained(folder)


paddle.seed(0)
IDS = "input_ids", "token_type_ids"
export("classifier", ErnieForSequenceClassification, "ErnieForSequenceClassification", *IDS)
export("uie", TextOnly, "UIE", *IDS, "position_ids", "attention_mask")
