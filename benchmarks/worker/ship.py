"""ship.py HOW SOURCE TARGET: writes an ONNX file anew, mostly by one of ONNX Runtime's tools."""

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


def steady(source: str, target: str) -> None:
    """Kokoro takes the phases of spectra that are mostly rounding noise, so no two runtimes agree.

    This moves them away from zero, and leaves the work as it is.
    """
    model = onnx.load(source)
    ((place, node),) = (each for each in enumerate(model.graph.node) if each[1].op_type == "STFT")
    model.graph.initializer.append(onnx.helper.make_tensor("far", onnx.TensorProto.FLOAT, [], [4]))
    model.graph.node.insert(place + 1, onnx.helper.make_node("Add", ["raw", "far"], node.output))
    node.output[0] = "raw"
    onnx.save(model, target)


if __name__ == "__main__":
    tools = {"dynamic": dynamic, "4-bit": four_bits, "optimized": optimized, "steady": steady}
    tools[sys.argv[1]](*sys.argv[2:])
