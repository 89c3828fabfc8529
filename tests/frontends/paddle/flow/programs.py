"""Writes legacy programs op by op, with no file in between."""

from contextlib import contextmanager
from itertools import count

import numpy as np

import oarlock
from oarlock.formats.program import Block, Operation, Port, Program, Variable


class Writer:
    def __init__(self, version=(1, 8, 5)):
        self._program = Program("pdmodel", "legacy", version, Block(), [], [], {})
        self._blocks = [self._program.block]
        self._numbers = count()

    def input(self, name, dims, dtype="float32", levels=0):
        variable = Variable(name, "tensor", np.dtype(dtype), tuple(dims), levels)
        self._program.block.variables[name] = variable
        self._program.inputs.append(Port(name, variable))
        return name

    def weight(self, values, dtype="float32"):
        name, array = f"weight{next(self._numbers)}", np.array(values, dtype)
        declared = Variable(name, "tensor", array.dtype, array.shape, persistable=True)
        self._program.block.variables[name] = declared
        self._program.weights[name] = array
        return name

    def variable(self, name=None, kind="tensor"):
        """Declare a variable of the block being written."""
        name = name or f"v{next(self._numbers)}"
        self._blocks[-1].variables[name] = Variable(name, kind)
        return name

    def op(self, op_type, inputs, outputs="Out", /, **attrs):
        """`outputs` is the one slot, which gets a new variable; or maps slots to variables."""
        written = {outputs: self.variable()} if isinstance(outputs, str) else outputs
        slots = [{k: tuple(v.split()) for k, v in named.items()} for named in (inputs, written)]
        self._blocks[-1].operations.append(Operation(op_type, *slots, attrs))
        return next(iter(written.values()), None)

    def assign(self, source, target):
        return self.op("assign", {"X": source}, {"Out": target})

    def whole(self, number):
        return self.op("fill_constant", {}, shape=[1], dtype=3, value=float(number))

    def scale(self, x, factor=1.0, bias=0.0):
        return self.op("scale", {"X": x}, scale=float(factor), bias=float(bias))

    @contextmanager
    def block(self, op_type, inputs, **attrs):
        self.op(op_type, inputs, {}, **attrs)
        inner = Block()
        self._blocks[-1].operations[-1].blocks = (inner,)
        self._blocks.append(inner)
        yield
        self._blocks.pop()

    def when(self, condition):
        return self.block("conditional_block", {"Cond": condition}, is_scalar_condition=True)

    @contextmanager
    def repeat(self, iterations):
        iteration = self.whole(0)
        going = self.op("less_than", {"X": iteration, "Y": iterations})
        with self.block("while", {"Condition": going}):
            yield iteration
            self.op("increment", {"X": iteration}, {"Out": iteration})
            self.op("less_than", {"X": iteration, "Y": iterations}, {"Out": going})

    def if_else(self, mask, inputs, on_true, on_false, outputs):
        """Each side maps its share of `inputs` to one variable for each of `outputs`."""
        shares, results = [], []
        for x in inputs:
            shares.append({"OutTrue": self.variable(), "OutFalse": self.variable()})
            self.op("split_lod_tensor", {"X": x, "Mask": mask}, shares[-1])
        for slot, side in (("OutTrue", on_true), ("OutFalse", on_false)):
            own = [share[slot] for share in shares]
            results.append([self.variable() for _ in outputs])
            with self.block("conditional_block", {"Cond": mask, "Input": " ".join(own)}):
                for source, target in zip(side(*own), results[-1]):
                    self.assign(source, target)
        for name, true, false in zip(outputs, *results):
            slots = {"X": mask, "Mask": mask, "InTrue": true, "InFalse": false}
            self.op("merge_lod_tensor", slots, {"Out": self.variable(name)})
        return outputs

    def program(self, *outputs):
        self._program.outputs = [Port(n, self._program.block.variables[n]) for n in outputs]
        return self._program

    def model(self, *outputs):
        return oarlock.Model(self.program(*outputs))

    def runner(self, engine, *outputs):
        predictor = self.model(*outputs).compile(engine=engine)
        return lambda **inputs: predictor.run(inputs)


def ragged(rows, *lod, dtype="float32"):
    return oarlock.LoDTensor(np.array(rows, dtype), list(lod))
