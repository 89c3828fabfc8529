# `oarlock ocr` with trained models, from a mock hub and then offline, and its Markdown.
apt_install pdftotext poppler-utils
apt_install qpdf qpdf
apt_install /usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc fonts-noto-cjk
apt_install /usr/share/doc/fonts-liberation fonts-liberation
environment ocr ".[ocr]" pytest onnxruntime rapid-layout==1.2.1
environment ocr --no-deps rapidocr==3.10.0
files=(tests/pipeline/with_models.py)
if has_corpus "Markdown with the trained table model"; then
  files+=(tests/pipeline/with_layout.py)
fi
"$scratch/ocr/bin/python" -m pytest "${files[@]}"
