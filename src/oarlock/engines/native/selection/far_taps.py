"""A convolution with so large a dilation that much of what its taps read is padding."""

from __future__ import annotations

from itertools import product

import numpy as np

from oarlock.core.ops.conv import Conv
from oarlock.core.ops.elementwise import Elementwise
from oarlock.core.ops.fused import Part
from oarlock.core.types import FLOAT32, Array
from oarlock.engines.native.base.sizes import larger, smaller
from oarlock.engines.native.base.views import View
from oarlock.engines.native.kernels.elementwise import converted, copy, elementwise
from oarlock.engines.native.kernels.epilogue import Epilogue
from oarlock.engines.native.kernels.expression import Expression
from oarlock.engines.native.kernels.gemm.launch import launch_gemm
from oarlock.engines.native.kernels.gemm.microkernel import Microkernel
from oarlock.engines.native.schedule.launches import Launches
from oarlock.engines.native.selection.images import Padding
from oarlock.engines.native.selection.launcher import as_image
from oarlock.engines.native.selection.layers import GemmLayer

_ZERO = View.of(np.zeros((), FLOAT32))
_SUM = Expression(FLOAT32, None, (FLOAT32, FLOAT32), parts=(Part(Elementwise("add"), (0, 1)),))


class FarTaps:
    """Runs one pointwise GEMM for each tap, over just the outputs for which it is in the image."""

    def __init__(self, op: Conv, weight: Array, layer: GemmLayer, microkernel: Microkernel) -> None:
        """The op has stride 1 and one group, and the microkernel takes float32."""
        self._dilations = op.dilations
        self._panels = {
            (y, x): layer.pack(weight[:, :, y, x].T[None, None], microkernel)
            for y, x in product(*map(range, weight.shape[2:]))
        }

    def launch(self, launches: Launches, x: View, epilogue: Epilogue, pads: Padding) -> None:
        image = converted(launches, as_image(launches, x), FLOAT32)
        sums = launches.allocate(epilogue.out.shape, FLOAT32)
        copy(launches, _ZERO, sums)
        for tap, panels in self._panels.items():
            read, written = image, sums
            for axis, (place, dilation, (before, _)) in enumerate(
                zip(tap, self._dilations, pads), 1
            ):
                shift = place * dilation - before
                first = larger(-shift, 0)
                count = larger(smaller(sums.shape[axis], image.shape[axis] - shift) - first, 0)
                read = read.narrowed(axis, first + shift, count)
                written = written.narrowed(axis, first, count)
            if written.size == 0:
                continue
            terms = launches.allocate(written.shape, FLOAT32)
            # As a window of one tap, so that the rows run on from one line to the next.
            launch_gemm(launches, "far tap", read.unsqueezed(3), panels, Epilogue.into(terms), 3)
            elementwise(launches, Epilogue(_SUM, [written, written, terms]))
        elementwise(launches, epilogue.fed_by(sums))
