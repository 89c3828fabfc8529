"""PDF files as pages of pixels, through PDFium."""
