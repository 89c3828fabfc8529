# A sample of written files, on the runtimes that they are for: Paddle 2.6, Paddle Lite and OpenVINO.
ops=(resize-3.3-{nearest_by_scale,bilinear_by_scale} indexing-3.3-setitem_array conv-3.3-channels_last
  reductions-3.3-any_bool linalg-3.3-einsum_attention)
models=(ppocrv5_mobile_det-pir ppocrv5_mobile_rec-pir ppliteseg-pir)
check=(python tools/runtimes/check_pdmodel.py --strict)

peer paddle26
peer peers
paddle="$scratch/paddle26/bin/python" openvino="$scratch/peers/bin/python"
"${check[@]}" paddle "$paddle" "${ops[@]}" control-3.3-python_break
"${check[@]}" openvino "$openvino" resize-3.3-{nearest_by_scale,bilinear_to_one}
environment peers . pytest
"$openvino" -m pytest tests/writers -k openvino

if has_corpus "whole models on Paddle 2.6 and OpenVINO"; then
  "${check[@]}" paddle "$paddle" --corpus "$corpus" "${models[@]}" slanet_plus picodet_s-pir
  "${check[@]}" openvino "$openvino" --corpus "$corpus" "${models[@]}"
  "$openvino" "$corpus/check.py" --via openvino ppocrv4_rec slanet_plus picodet_s-pir lac_seg
fi

if has_micromamba "Paddle Lite's converter"; then
  install_lite
  lite="$scratch/lite/bin/python"
  "${check[@]}" lite "$lite" "${ops[@]}"
  "${check[@]}" lite-arm "$lite" "${ops[@]}"
  if has_corpus "whole models on Paddle Lite"; then
    "${check[@]}" lite "$lite" --corpus "$corpus" "${models[@]}" slanet_plus
    "${check[@]}" lite-arm "$lite" --corpus "$corpus" "${models[@]}" slanet_plus
  fi
fi
