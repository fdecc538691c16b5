"""Skills in an agent's folders: observe each, decide what it should be, and commit that."""


# PART: What earlier runs and other installers have stored.
