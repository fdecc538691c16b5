"""Where a base comes from: a template, a folder, an archive or an installed skill."""
