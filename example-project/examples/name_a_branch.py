"""The `branch` skill quotes this example, and `tests/test_program.py` runs it."""

# --8<-- [start:name]
from team_skills import branch_name

name = branch_name("shop-12", "Cart loses items after login", words=3)
assert name == "fix/SHOP-12-cart-loses-items"
# --8<-- [end:name]
print(name)
