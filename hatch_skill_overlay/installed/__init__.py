"""Other people's skills, as they lie in the agents' folders.

`discover` finds the skills. For each one, `observe` reads the disk, `decide` works out the plan,
and `commit` carries the plan out. `store` and `ledger` keep the user's edits and their history.
"""
