"""Skills in an agent's folders: observe each, decide what it should be, and commit that."""
