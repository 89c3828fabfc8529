"""A mapper for each core op. Every module here is imported by the registry."""
