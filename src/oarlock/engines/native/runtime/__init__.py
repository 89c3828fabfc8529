"""What a run needs besides its plan: threads and memory."""
