"""Reading images and pages with PaddleOCR-VL."""
