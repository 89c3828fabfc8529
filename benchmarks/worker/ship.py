"""ship.py HOW SOURCE TARGET: writes an ONNX file as one of ONNX Runtime's tools does."""

import sys

import onnx


def dynamic(source: str, target: str) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # With signed weights, its convolutions take it three times as long.
    quantize_dynamic(source, target, weight_type=QuantType.QUInt8)


def four_bits(source: str, target: str) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(target)


def optimized(source: str, target: str) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(source, "bert", opt_level=0).save_model_to_file(target)


if __name__ == "__main__":
    {"dynamic": dynamic, "4-bit": four_bits, "optimized": optimized}[sys.argv[1]](*sys.argv[2:])
