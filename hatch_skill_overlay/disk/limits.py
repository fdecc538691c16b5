"""How much we take on. Each limit lies far above real use; docs/limits.md has the comparison."""

MIB = 2**20

TEXT_BYTES = 8 * MIB
"""A file that is read as text, and what a template gives."""
FILE_BYTES = 256 * MIB
"""Any other file, and the contents of an archive."""
ARCHIVE_ENTRIES = 10_000
GIT_SECONDS = 300
"""For one call of git."""

INCLUDE_DEPTH = 32
TEMPLATE_SECONDS = 5
TEMPLATE_MEMORY = 512 * MIB

SETTINGS_DEPTH = 64
DIGITS = 1000
"""Of a number in TOML or YAML. Python refuses to read or print one of some thousands."""

YAML_CHARACTERS = 2 * MIB
YAML_DEPTH = 64
YAML_REPEATED_CHARACTERS = 2 * MIB
"""How much text aliases may stand for."""
