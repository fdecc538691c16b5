"""The MkDocs adapter: a page for each skill, which shows its layers and follows every save."""
