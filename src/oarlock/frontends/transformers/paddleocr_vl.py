"""PaddleOCR-VL: a SigLIP encoder for images of any size, a projector, and ERNIE 4.5."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.attention import FullAttention
from oarlock.core.ops.linear import Linear
from oarlock.core.types import FLOAT32, INT64, Array
from oarlock.frontends.transformers.layers import ACTIVATIONS, LayerBuilder, Rotation, frequencies
from oarlock.frontends.transformers.llama import Decoder, read_decoder, rope_settings
from oarlock.frontends.transformers.settings import Settings

# The checkpoint has weights that inference never reads.
SPARE_WEIGHTS = re.compile(r"packing_position_embedding|vision_model\.head\.|\.position_ids$")
# Prefixes as transformers has them in memory, and as they are published.
PREFIXES = {
    "model.visual.": "visual.",
    "model.projector.": "mlp_AR.",
    "model.language_model.": "model.",
}

_ENCODER = "visual.vision_model"
_PROJECTOR_EPSILON = 1e-5
_ERNIE = {"num_key_value_heads": 2, "head_dim": 128, "rms_norm_eps": 1e-5, "rope_theta": 5e5}
_UNUSED = """attention_probs_dropout_prob hidden_dropout_prob ignored_index max_sequence_length
use_flash_attention weight_share_add_bias video_token_id vision_start_token_id vision_end_token_id
temporal_patch_size tokens_per_second"""


@dataclass(frozen=True, eq=False)
class Vision:
    layers: int
    width: int
    mlp_width: int
    head_size: int
    activation: str
    epsilon: float
    frequencies: Array
    patch_size: int
    table_side: int  # of the square of position embeddings
    merge_size: int
    image_token: int
    position_axes: Array  # which of time, row and column turns each of the decoder's pairs

    def encode(self, g: LayerBuilder, patches: Value, places: Value, text_width: int) -> Value:
        """From one image's patches to its tokens' embeddings. A token's patches are adjacent.

        `places` has each patch's row and column, then the image's numbers of them.
        """
        x = self._embed(g, patches, places)
        # Half of the pairs turn with a patch's row, and half with its column.
        axes = g.constant(np.repeat([0, 1], len(self.frequencies)), INT64)
        rotation = g.rotation(
            g.mul(g.gather(places, axes, 1), g.constant(np.tile(self.frequencies, 2)))
        )
        for number in range(self.layers):
            layer = f"{_ENCODER}.encoder.layers.{number}"
            y = g.layer_norm(f"{layer}.layer_norm1", x, self.epsilon)
            x = g.add(x, self._attend(g, f"{layer}.self_attn", y, rotation))
            y = g.layer_norm(f"{layer}.layer_norm2", x, self.epsilon)
            y = g.activated(self.activation, g.linear(f"{layer}.mlp.fc1", y, self.mlp_width))
            x = g.add(x, g.linear(f"{layer}.mlp.fc2", y, self.width))
        x = g.layer_norm(f"{_ENCODER}.post_layernorm", x, self.epsilon)

        merged = self.merge_size**2 * self.width
        x = g.reshape(g.layer_norm("mlp_AR.pre_norm", x, _PROJECTOR_EPSILON), [-1, merged])
        x = g.apply("gelu", g.linear("mlp_AR.linear_1", x, merged))
        return g.linear("mlp_AR.linear_2", x, text_width)

    def _embed(self, g: LayerBuilder, patches: Value, places: Value) -> Value:
        name, side, patch = f"{_ENCODER}.embeddings", self.table_side, self.patch_size
        g.begin("Embedding", name)
        table = g.weight(f"{name}.position_embedding.weight", side * side, self.width)
        # The table of positions is resized to the image, bilinearly.
        middles = g.mul(g.add(g.narrow(places, 1, 0, 2), 0.5), side)
        sources = g.sub(g.div(middles, g.narrow(places, 1, 2, 4)), 0.5)
        sources = g.unsqueeze(g.apply("clip", sources, parameters=(0, side - 1)), [2])
        distances = g.apply("abs", g.sub(sources, g.constant(np.arange(side), FLOAT32)))
        down, across = (g.narrow(g.apply("relu", g.sub(1, distances)), 1, n, n + 1) for n in (0, 1))
        shares = g.reshape(g.mul(g.transpose(down, (0, 2, 1)), across), [0, side * side])
        x = g.emit(Linear(is_sensitive=True), shares, g.constant(np.asarray(table.constant).T))
        weight = g.weight(f"{name}.patch_embedding.weight", self.width, 3, patch, patch)
        y = g.emit(Linear(is_sensitive=True), patches, weight)
        return g.add(g.add(y, g.floats(f"{name}.patch_embedding.bias", self.width)), x)

    def _attend(self, g: LayerBuilder, name: str, x: Value, rotation: Rotation) -> Value:
        q, k, v = (g.linear(f"{name}.{each}_proj", x, self.width) for each in "qkv")
        g.begin("Attention", name)
        q, k = (g.heads(each, self.head_size, rotation) for each in (q, k))
        y = g.reshape(g.emit(FullAttention(), q, k, g.heads(v, self.head_size)), [0, self.width])
        return g.linear(f"{name}.out_proj", y, self.width)


def read_paddleocr_vl(config: Settings) -> tuple[Decoder, Vision]:
    """The published file has the decoder's settings at its top level."""
    text = config.part("text_config") if config.has("text_config") else config
    vision = config.part("vision_config")
    for settings in (config, text, vision):
        settings.ignore(_UNUSED.split())
    text.expect(compression_ratio=1, use_3d_rope=True, rope_is_neox_style=True)
    rope, has_bias = rope_settings(text), text.flag("use_bias", False)
    is_tied = config.flag("tie_word_embeddings", True) | text.flag("tie_word_embeddings", True)
    decoder = read_decoder(text, rope, _ERNIE, (has_bias, has_bias), is_tied)
    sections = rope.integers("mrope_section", 16, 24, 24)
    if sum(sections) != decoder.head_size // 2:
        raise rope.misfit("mrope_section", f"counts that add up to {decoder.head_size // 2}")

    vision.expect(num_channels=3)
    width, heads = vision.count("hidden_size"), vision.count("num_attention_heads")
    if width % (4 * heads):
        raise vision.misfit("hidden_size", f"a multiple of {4 * heads}")
    axial, patch_size = vision.part("rope_parameters"), vision.count("patch_size", 14)
    axial.expect(rope_type="axial")
    return decoder, Vision(
        layers=vision.count("num_hidden_layers"),
        width=width,
        mlp_width=vision.count("intermediate_size"),
        head_size=width // heads,
        activation=vision.choice("hidden_act", ACTIVATIONS, "gelu_pytorch_tanh"),
        epsilon=vision.number("layer_norm_eps", 1e-6),
        frequencies=frequencies(axial.number("rope_theta", 1e4), width // heads // 2),
        patch_size=patch_size,
        table_side=max(vision.count("image_size", 384) // patch_size, 1),
        merge_size=vision.count("spatial_merge_size", 2),
        image_token=config.count("image_token_id", 100295),
        position_axes=np.repeat(np.arange(len(sections)) % 3, sections),
    )
