"""From files, folders and documents to pixels and arrays."""
