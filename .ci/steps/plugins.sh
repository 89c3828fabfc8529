# The plugins, inside unmodified OCRmyPDF and docling.
apt_install pdftotext poppler-utils
apt_install qpdf qpdf
environment plugins ".[ocr]" pytest \
  ocrmypdf==17.13.0 "docling-slim[cli,convert-core,format-pdf]==2.155.0"
HF_HUB_OFFLINE=1 "$scratch/plugins/bin/python" -m pytest \
  tests/plugins/with_ocrmypdf.py tests/plugins/with_docling.py
