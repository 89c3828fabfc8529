# The docs' examples that need other tools.
environment clients ".[serve,ocr,clients,onnxruntime]" atheris pytest pytest-xdist
peer paddle33
chosen=""
if has_micromamba "Paddle Lite's example in the docs"; then
  install_lite
else
  chosen="not pdmodel"
fi
PADDLE33_PYTHON="$scratch/paddle33/bin/python" PATH="$PATH:$scratch/lite/bin" \
  "$scratch/clients/bin/python" -m pytest -n auto tests/manual/with_tools.py -k "$chosen"
