"""An engine beside the reference engine, layer by layer."""
