"""The vocabulary that PaddleOCR copies into a formula model's file from a `tokenizer.json`."""

from __future__ import annotations

from oarlock.pipeline.configuration.fields import Fields

_SPECIAL = ("<s>", "</s>", "<pad>", "<unk>")


def read_vocabulary(dictionary: Fields) -> dict[int, str]:
    """Each token by its number, without the special ones, which spell nothing."""
    tokenizer = dictionary.section("fast_tokenizer_file")
    decoder = tokenizer.section("decoder")
    if decoder.text("type") != "ByteLevel":
        raise decoder.unsupported("type")
    words = tokenizer.section("model").section("vocab")
    vocabulary = {words.index(word): word for word in words.names()}
    listed = dictionary.section("tokenizer_config_file").section("added_tokens_decoder")
    added = [(token.index("id"), token) for token in tokenizer.sections("added_tokens")]
    added += listed.numbered_sections()
    vocabulary |= {number: token.literal("content") for number, token in added}
    special = {number for number, token in added if token.flag("special", False)}
    return {
        number: word
        for number, word in vocabulary.items()
        if number not in special and word not in _SPECIAL
    }
