"""Puts questions about images to the model, several at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from oarlock.pipeline.configuration.processor import Processor, Question, repetition_limit
from oarlock.pipeline.postprocessing import Decoded
from oarlock.pipeline.postprocessing.generated import answer, finished
from oarlock.pipeline.tasks.stages import Predictors, Stage

# A step reads every weight, so it costs little more for many rows than for one. Memory grows with
# the images' tokens.
_MOST_QUESTIONS, _MOST_TOKENS = 16, 4096


def ask(predictors: Predictors, stage: Stage, questions: Sequence[Question]) -> list[Decoded]:
    processor, answers = stage.processor, list[Decoded]()
    assert processor is not None
    try:
        for batch in _batches(processor, questions):
            predictors.progress(len(answers), len(questions))
            (rows,) = predictors.run(stage, processor.feed(batch))
            for row, (_, task) in zip(rows.tolist(), batch):
                tokens, reason = finished(row, processor.facts, repetition_limit(task))
                answers.append(answer(processor.text(tokens), task, reason))
    finally:
        predictors.progress(len(questions), len(questions))
    return answers


def _batches(processor: Processor, questions: Sequence[Question]) -> Iterator[list[Question]]:
    batch, tokens = list[Question](), 0
    for question in questions:
        own = processor.patches.count_tokens(question.rgb)
        if batch and (len(batch) == _MOST_QUESTIONS or tokens + own > _MOST_TOKENS):
            yield batch
            batch, tokens = [], 0
        batch.append(question)
        tokens += own
    if batch:
        yield batch
