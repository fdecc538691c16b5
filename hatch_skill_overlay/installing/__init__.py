"""Install skills from any source, lock them, and update, roll back or remove them.

Every command first chooses the versions that it wants (`versions`), and hands them to `run`,
which plans each skill (`install`), holds it back (`forecast`) or writes it, and writes the locks.
"""
