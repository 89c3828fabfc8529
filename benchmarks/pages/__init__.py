"""OCR of whole pages with ground truth, beside other OCR engines."""
