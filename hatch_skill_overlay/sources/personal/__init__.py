"""Know personal text wherever it lies, and keep it from other people."""
