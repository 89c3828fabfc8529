"""Images in, decoded results out, over folders and clusters."""
