"""The Llama decoder, which ERNIE 4.5 shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oarlock.core.graph import Value
from oarlock.core.ops.kv_cache import CachedAttention
from oarlock.core.ops.linear import Linear
from oarlock.core.types import FLOAT32, Array
from oarlock.frontends.transformers.layers import ACTIVATIONS, LayerBuilder, frequencies
from oarlock.frontends.transformers.settings import Settings

# Takes a layer's number and its new entries, and gives its cache with those in it.
Remember = Callable[[int, Value], Value]

_EMBEDDING = "model.embed_tokens"


@dataclass(frozen=True, eq=False)
class Decoder:
    vocabulary: int
    layers: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    activation: str
    epsilon: float
    frequencies: Array
    attention_bias: bool
    mlp_bias: bool
    is_tied: bool

    def embed(self, g: LayerBuilder, ids: Value) -> Value:
        return g.embedding(_EMBEDDING, ids, self.vocabulary, self.width)

    def transform(
        self,
        g: LayerBuilder,
        x: Value,
        positions: Value,
        links: tuple[Value, Value],
        remember: Remember,
    ) -> Value:
        """`positions` is [token, 1 or pair], and `links` are as `CachedAttention` takes them."""
        rotation = g.rotation(g.mul(g.cast(positions, FLOAT32), g.constant(self.frequencies)))
        size, biased = self.head_size, self.attention_bias
        for number in range(self.layers):
            layer = f"model.layers.{number}"
            y = g.rms_norm(f"{layer}.input_layernorm", x, self.epsilon)
            q, k, v = (
                g.linear(f"{layer}.self_attn.{name}_proj", y, heads * size, biased)
                for name, heads in zip("qkv", (self.heads, self.kv_heads, self.kv_heads))
            )
            g.begin("Attention", f"{layer}.self_attn")
            entries = g.concat(
                [g.unsqueeze(g.heads(k, size, rotation), [1]), g.unsqueeze(g.heads(v, size), [1])],
                1,
            )
            y = g.emit(
                CachedAttention(), g.heads(q, size, rotation), remember(number, entries), *links
            )
            y = g.reshape(y, [0, self.heads * size])
            x = g.add(x, g.linear(f"{layer}.self_attn.o_proj", y, self.width, biased))

            y = g.rms_norm(f"{layer}.post_attention_layernorm", x, self.epsilon)
            gate = g.linear(f"{layer}.mlp.gate_proj", y, self.mlp_width, self.mlp_bias)
            gate = g.activated(self.activation, gate)
            y = g.mul(gate, g.linear(f"{layer}.mlp.up_proj", y, self.mlp_width, self.mlp_bias))
            y = g.linear(f"{layer}.mlp.down_proj", y, self.width, self.mlp_bias)
            x = g.named(layer, g.add(x, y))
        return x

    def logits(self, g: LayerBuilder, x: Value) -> Value:
        x = g.rms_norm("model.norm", x, self.epsilon)
        g.begin("Linear", "lm_head")
        name = _EMBEDDING if self.is_tied and not g.has("lm_head.weight") else "lm_head"
        return g.emit(Linear(), x, g.weight(f"{name}.weight", self.vocabulary, self.width))


def read_llama(config: Settings) -> Decoder:
    config.ignore(["pretraining_tp", "is_llama_config", "transformers.js_config"])
    config.ignore(["unsloth_version", "unsloth_fixed"])
    config.expect(rope_interleaved=False)
    biases = config.flag("attention_bias", False), config.flag("mlp_bias", False)
    is_tied = config.flag("tie_word_embeddings", False)
    return read_decoder(config, rope_settings(config), {}, biases, is_tied)


def rope_settings(config: Settings) -> Settings:
    """Before transformers 5 they had the other name, and the base lay outside them."""
    return config.part("rope_scaling" if config.has("rope_scaling") else "rope_parameters")


def read_decoder(
    config: Settings,
    rope: Settings,
    defaults: dict[str, float],
    biases: tuple[bool, bool],
    is_tied: bool,
) -> Decoder:
    """`defaults` are the family's, where they are not Llama's."""
    width, heads = config.count("hidden_size"), config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", int(defaults.get("num_key_value_heads", heads)))
    head_size = config.count("head_dim", int(defaults.get("head_dim", width // heads)))
    if heads % kv_heads:
        raise config.misfit("num_key_value_heads", f"a divisor of {heads}")
    if head_size % 2:
        raise config.misfit("head_dim", "even")
    base = rope.number("rope_theta", config.number("rope_theta", defaults.get("rope_theta", 1e4)))
    return Decoder(
        vocabulary=config.count("vocab_size"),
        layers=config.count("num_hidden_layers"),
        width=width,
        mlp_width=config.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        activation=config.choice("hidden_act", ACTIVATIONS, "silu"),
        epsilon=config.number("rms_norm_eps", defaults.get("rms_norm_eps", 1e-6)),
        frequencies=_scaled(frequencies(base, head_size), rope),
        attention_bias=biases[0],
        mlp_bias=biases[1],
        is_tied=is_tied,
    )


def _scaled(plain: Array, rope: Settings) -> Array:
    kinds = {kind: kind for kind in ("default", "linear", "llama3")}
    kind = rope.choice("rope_type", kinds, rope.choice("type", kinds, "default"))
    if kind == "default":
        return plain
    slowed = plain / np.float32(rope.number("factor"))
    if kind == "linear":
        return slowed
    # Llama 3 slows the pairs that turn seldom within the context that it was first trained on.
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    if high <= low:
        raise rope.misfit("high_freq_factor", f"above {low:g}")
    turns = plain * rope.number("original_max_position_embeddings") / (2 * math.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray((1 - kept) * slowed + kept * plain, FLOAT32)
