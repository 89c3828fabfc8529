"""Searchable PDF: the pages as they were, with invisible text on each word."""
