"""Quantize a float ONNX file with a peer's own tool.

A target that ends in .xml is for OpenVINO, and one that ends in .onnx for ONNX Runtime.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

Feed = dict[str, np.ndarray]


def for_openvino(source: str, target: str, feeds: list[Feed], is_transformer: bool) -> None:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    model = nncf.quantize(openvino.Core().read_model(source), nncf.Dataset(feeds), model_type=kind)
    openvino.save_model(model, target, compress_to_fp16=False)


def for_onnxruntime(source: str, target: str, feeds: list[Feed], is_transformer: bool) -> None:
    from onnxruntime import quantization

    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    if is_transformer:  # This is what its manual advises for them.
        quantization.quantize_dynamic(target, target, ["MatMul", "Gemm"], per_channel=True)
        return
    remaining = iter(feeds)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(remaining, None)

    # Unsigned activations with signed weights are what its fastest x86 kernels take.
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        target, target, Reader(), per_channel=True, activation_type=unsigned
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transformer", action="store_true")
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("samples", nargs="+", help=".npz files")
    args = parser.parse_args()
    quantize = {".xml": for_openvino, ".onnx": for_onnxruntime}[Path(args.target).suffix]
    feeds = [dict(np.load(sample)) for sample in args.samples]
    quantize(args.source, args.target, feeds, args.transformer)
