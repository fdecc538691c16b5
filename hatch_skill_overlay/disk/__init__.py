"""Reading files and noting what was read, safe paths, and the one writer."""
