"""Reads a checkpoint's settings, and joins its family's parts into one graph."""

from __future__ import annotations

from collections.abc import Iterator

from oarlock.core.graph import Graph, Node, Value
from oarlock.core.liveness import prune
from oarlock.core.ops.slicing import SetSlice
from oarlock.core.types import FLOAT32, INT64, Array, Shape, TensorType
from oarlock.errors import ModelError
from oarlock.formats.checkpoint import Checkpoint
from oarlock.formats.checkpoint_files import CONFIG, GENERATION_CONFIG
from oarlock.frontends.common.axes import element, positions
from oarlock.frontends.common.boundary import OutputLod
from oarlock.frontends.common.survey import Expansion
from oarlock.frontends.transformers import paddleocr_vl
from oarlock.frontends.transformers.generation import Generation, read_stops
from oarlock.frontends.transformers.layers import LayerBuilder
from oarlock.frontends.transformers.llama import Decoder, read_llama
from oarlock.frontends.transformers.paddleocr_vl import Vision
from oarlock.frontends.transformers.prompts import (
    Packed,
    PromptBoundary,
    TokenFacts,
    optional_inputs,
)
from oarlock.frontends.transformers.settings import Settings


def lower_checkpoint(checkpoint: Checkpoint) -> PromptBoundary:
    graph, facts = _whole_graph(checkpoint)
    named = {value.name: value for node in graph.nodes for value in node.outputs}
    outputs = tuple(port.name for port in checkpoint.outputs)
    graph.outputs = [named[name] for name in outputs]
    prune(graph)
    optional = optional_inputs(facts)
    return PromptBoundary(
        graph,
        input_names=tuple(value.name for value in graph.inputs),
        output_names=outputs,
        offsets=(),
        output_lods=(OutputLod(),) * len(outputs),
        has_fixed_sizes=True,
        optional_inputs=optional,
        names=(*(port.name for port in checkpoint.inputs), *optional),
        facts=facts,
    )


def checkpoint_expansions(checkpoint: Checkpoint) -> Iterator[Expansion]:
    """Each named tensor, with the nodes since the one before."""
    nodes: list[Node] = []
    for node in _whole_graph(checkpoint)[0].nodes:
        nodes.append(node)
        if named := {value.name: value.type for value in node.outputs if value.name}:
            yield Expansion(named, nodes)
            nodes = []


def _whole_graph(checkpoint: Checkpoint) -> tuple[Graph, TokenFacts]:
    decoder, vision, facts = _read_settings(checkpoint)
    g = LayerBuilder(_by_published_name(checkpoint))
    prompts = _inputs(3 * facts.patch_size**2)
    g.graph.inputs = list(vars(prompts).values())
    x, places = decoder.embed(g, prompts.ids), g.narrow(prompts.positions, 1, 0, 1)
    if vision:
        x = _with_images(g, vision, prompts, x)
        places = g.gather(prompts.positions, g.constant(vision.position_axes, INT64), 1)
    caches: list[Value] = []

    def remember(layer: int, entries: Value) -> Value:
        caches.append(entries)
        return entries

    links = prompts.previous, positions(g, g.dim(prompts.ids, 0))
    x = decoder.transform(g, g.named("inputs_embeds", x), places, links, remember)
    g.named("logits", decoder.logits(g, x))
    g.named(
        "tokens", Generation(g, decoder, facts, prompts.max_new_tokens).tokens(prompts, x, caches)
    )
    g.refuse_unused(
        lambda name: (
            name.endswith("rotary_emb.inv_freq")
            or (vision and paddleocr_vl.SPARE_WEIGHTS.search(name))
        )
    )
    return g.graph, facts


def _read_settings(checkpoint: Checkpoint) -> tuple[Decoder, Vision | None, TokenFacts]:
    config = Settings(CONFIG, checkpoint.config)
    decoder, vision = (
        (read_llama(config), None)
        if checkpoint.family == "llama"
        else paddleocr_vl.read_paddleocr_vl(config)
    )
    config.refuse_unread()
    if checkpoint.generation is None:
        joined = checkpoint.config | (config.get("text_config") or {})
        ends, pad = read_stops(Settings(CONFIG, joined))
    else:
        ends, pad = read_stops(generation := Settings(GENERATION_CONFIG, checkpoint.generation))
        generation.refuse_unread()
    of_images = (vision.image_token, vision.merge_size, vision.patch_size) if vision else ()
    return decoder, vision, TokenFacts(decoder.vocabulary, ends, pad, *of_images)


def _by_published_name(checkpoint: Checkpoint) -> dict[str, Array]:
    prefixes = paddleocr_vl.PREFIXES if checkpoint.family == "paddleocr_vl" else {}
    weights = {}
    for name, array in checkpoint.weights.items():
        prefix = next(filter(name.startswith, prefixes), "")
        if (published := prefixes.get(prefix, "") + name.removeprefix(prefix)) in weights:
            raise ModelError(f"the weight {published} is there under two names")
        weights[published] = array
    return weights


def _inputs(pixels: int) -> Packed[Value]:
    shapes: dict[str, Shape] = dict.fromkeys(Packed.__dataclass_fields__, (None,))
    shapes |= {"positions": (None, 3), "max_new_tokens": ()}
    shapes |= {"patches": (None, pixels), "places": (None, 4), "images": (None, 4)}
    types = (TensorType(FLOAT32 if n == "patches" else INT64, dims) for n, dims in shapes.items())
    return Packed(*map(Value, types, shapes))


def _with_images(g: LayerBuilder, vision: Vision, prompts: Packed[Value], text: Value) -> Value:
    """Images are encoded one by one, so that memory does not grow with their number."""
    count = g.scalar(g.dim(prompts.images, 0))

    def encode(number: Value, embeddings: Value) -> list[Value]:
        facts = g.gather(prompts.images, number)
        first, end, *tokens = (element(g, facts, n) for n in range(4))
        own = g.narrow(prompts.patch_order, 0, first, end)
        patches, places = (g.gather(each, own) for each in (prompts.patches, prompts.places))
        features = vision.encode(g, patches, g.cast(places, FLOAT32), text.shape[1] or 0)
        embeddings = g.emit(SetSlice((0,)), embeddings, features, *tokens, g.ints([1]))
        return [g.apply("less", following := g.add(number, 1), count), following, embeddings]

    g.begin("Vision", "visual")
    return g.loop(g.apply("greater", count, 0), [g.constant(0, INT64), text], encode)[1]
