"""The command line: each command translates its arguments, calls the core and prints."""
