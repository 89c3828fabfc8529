"""quantise.py SOURCE TARGET SAMPLE.npz...: quantise a float ONNX file with a peer's own tool.

A target that ends in .xml is for OpenVINO, and one that ends in .onnx for ONNX Runtime.
"""

import sys
from pathlib import Path

import numpy as np

Feed = dict[str, np.ndarray]


def for_openvino(source: str, target: str, feeds: list[Feed]) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    model = nncf.quantize(openvino.Core().read_model(source), nncf.Dataset(feeds))
    openvino.save_model(model, target, compress_to_fp16=False)


def for_onnxruntime(source: str, target: str, feeds: list[Feed]) -> None:
    from onnxruntime import quantization

    remaining = iter(feeds)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(remaining, None)

    # Unsigned activations with signed weights are what its fastest x86 kernels take.
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, target, Reader(), per_channel=True, activation_type=unsigned
    )


if __name__ == "__main__":
    source, target, *samples = sys.argv[1:]
    quantise = {".xml": for_openvino, ".onnx": for_onnxruntime}[Path(target).suffix]
    quantise(source, target, [dict(np.load(sample)) for sample in samples])
