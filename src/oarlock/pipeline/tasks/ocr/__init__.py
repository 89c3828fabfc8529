"""OCR of a page: detection at the scale of its text, recognition, and reading order."""
