"""Images in, records out, over folders and clusters."""
