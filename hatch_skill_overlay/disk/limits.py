"""The limits on input. Each lies far above real use, as docs/limits.md shows."""

MIB = 2**20

TEXT_BYTES = 8 * MIB
"""The size of a file that is read as text, and of a template's output."""
FILE_BYTES = 256 * MIB
"""The size of any other file, and of an unpacked archive."""
ARCHIVE_ENTRIES = 10_000
GIT_SECONDS = 300
"""The time for one call of git."""

INCLUDE_DEPTH = 32
TEMPLATE_SECONDS = 5
TEMPLATE_MEMORY = 512 * MIB

SETTINGS_DEPTH = 64
DIGITS = 1000
"""The length of a number in TOML or YAML. Python refuses numbers of some thousand digits."""

YAML_CHARACTERS = 2 * MIB
YAML_DEPTH = 64
YAML_REPEATED_CHARACTERS = 2 * MIB
"""The total length of the text that a document's aliases stand for."""
