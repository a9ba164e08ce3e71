"""Many callers at once, in a program and over HTTP."""
