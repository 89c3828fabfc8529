"""From the lines of a page to its blocks: paragraphs, headings, tables and figures."""
