"""Every speed and memory target that needs no skills but generated ones.

    python benchmarks/run.py

Use the Python in which the project is installed, on an idle machine. Each part also runs alone.
"""

import merge
import scale
import speed

for part in (speed, merge, scale):
    print(f"\n{(part.__doc__ or '').splitlines()[0]}\n")
    part.main()
