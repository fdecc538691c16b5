"""Read files and note each read, write them safely, cache results, and ask git."""
