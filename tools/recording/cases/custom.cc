// An op with every kind of slot and several kinds of attribute, for custom.py.
#include "paddle/extension.h"

std::vector<paddle::Tensor> Blend(const paddle::Tensor& x,
                                  const std::vector<paddle::Tensor>& terms,
                                  const paddle::optional<paddle::Tensor>& bias,
                                  float gain,
                                  const std::vector<int>& signs) {
  auto out = paddle::empty_like(x);
  auto count = paddle::full({1}, x.numel(), paddle::DataType::INT64);
  for (int64_t i = 0; i < x.numel(); ++i) {
    float total = gain * x.data<float>()[i] + (bias ? bias->data<float>()[0] : 0);
    for (size_t t = 0; t < terms.size(); ++t) total += signs[t] * terms[t].data<float>()[i];
    out.data<float>()[i] = total;
  }
  return {out, count};
}

using Dims = std::vector<int64_t>;

std::vector<Dims> BlendShapes(const Dims& x, const std::vector<Dims>&, const paddle::optional<Dims>&) {
  return {x, {1}};
}

std::vector<paddle::DataType> BlendDtypes(const paddle::DataType& x,
                                          const std::vector<paddle::DataType>&,
                                          const paddle::optional<paddle::DataType>&) {
  return {x, paddle::DataType::INT64};
}

PD_BUILD_OP(blend)
    .Inputs({"X", paddle::Vec("Terms"), paddle::Optional("Bias")})
    .Outputs({"Out", "Count"})
    .Attrs({"gain: float", "signs: std::vector<int>"})
    .SetKernelFn(PD_KERNEL(Blend))
    .SetInferShapeFn(PD_INFER_SHAPE(BlendShapes))
    .SetInferDtypeFn(PD_INFER_DTYPE(BlendDtypes));
