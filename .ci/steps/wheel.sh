# The wheel holds only the package, and runs away from the checkout with no extras.
uv build --quiet --wheel --out-dir "$scratch/wheel"
wheel=$(echo "$scratch"/wheel/*.whl)
python - "$wheel" <<'PYTHON'
import sys, zipfile

names = zipfile.ZipFile(sys.argv[1]).namelist()
strays = [name for name in names if not name.startswith(("oarlock/", "oarlock-"))]
sys.exit(f"strays in the wheel: {strays}" if strays else "oarlock/py.typed" not in names)
PYTHON
environment clients "$wheel"
cp -r examples/shapes "$scratch/shapes"
(cd "$scratch" && clients/bin/oarlock run shapes shapes/sample.png | grep "0.9.*red triangle")

# Its server, with Triton's client and in a browser. That client holds some dependencies back.
apt_install chromedriver chromium chromium-driver
environment clients pytest "${wheel}[serve,ocr,clients]"
"$scratch/clients/bin/python" -m pytest tests/serving/with_triton.py tests/serving/with_browser.py
