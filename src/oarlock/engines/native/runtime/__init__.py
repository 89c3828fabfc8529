"""What a run needs besides its plan: threads, memory and a way to be stopped."""
