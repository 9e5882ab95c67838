"""What the speech detector's routines and their caller agree on.

The convolutions take Winograd's form F(4, 3), which halves their work. Three taps on six inputs give four outputs.
That is a product of polynomials, so it needs only six multiplications: of their values at six points.
"""

import numpy as np

STEPS_A_GROUP = 4
POINTS = 6  # which is also TILE_ROWS
POWERS = np.vander([1, -1, 0, 2, -2, 0.5], increasing=True)  # (points, powers)
PADDING = 16  # steps of zeros on each side: the largest dilation
