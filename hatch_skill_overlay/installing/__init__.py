"""Install skills from any source, lock them, and update, roll back or remove them.

Every command first chooses the versions that it wants (`add`), and hands them to `carry.install_wanted`,
which plans each skill (`install`), holds back or writes it, and then writes the locks.
"""
