"""PP-StructureV3 with its default settings, on what export_ppstructure.py made."""

from pathlib import Path

from paddleocr import PPStructureV3

from common import save

for page in PPStructureV3().predict("report.pdf"):
    page.save_to_markdown("markdown")

save(markdown=[path.read_text("utf-8") for path in sorted(Path("markdown").glob("*.md"))])
