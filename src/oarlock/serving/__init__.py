"""`oarlock serve`: one job over HTTP."""
