"""`oarlock serve`: the HTTP server for one model or pipeline."""
