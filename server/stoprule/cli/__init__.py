"""The `stoprule` command."""

import os

# NumPy reads this when it is imported. Its threads wait for each other by spinning, and on a busy machine that made a
# sum over 20,000 arms take a thousand times as long.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
