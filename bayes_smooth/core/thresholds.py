"""Every number of rows at which a fit changes its method, with the reason.

Those that change a result say by how much. The others choose between two ways to the same numbers.
"""

# ---- What the data are allowed to decide

# Fewer rows cannot show uneven noise, so it is not tested for.
FEWEST_ROWS_FOR_NOISE = 20
# With fewer residual degrees of freedom, check() does not judge the residuals.
FEWEST_ROWS_FOR_CHECKS = 12
# Any unevenness that matters is plain in a sample of this size. With twice as many rows, such a sample is tested first.
SCREENED_ROWS = 40_000
# With fewer distinct values of a predictor, errors that are correlated along it cannot be told from a curve.
FEWEST_CELLS = 12
# Beyond this many rows, and in partitions, correlated errors are modelled between this many even bins of their
# predictor. That keeps their variance over the stretches that a curve follows, and ignores their detail within a bin.
ROWS_FOR_BINS, BINS = 8192, 4096
# From here, a spline beside other terms starts with 16 knots and not 12, which usually saves one doubling.
ROWS_FOR_MORE_KNOTS = 2000
# From here, the gain from a larger basis is foreseen from binned residuals, and only a promising one is fitted. The
# same bases win, but for near ties. A lone spline is so quick to fit that this pays only with far more rows.
ROWS_FOR_FORESIGHT, ROWS_FOR_LONE_FORESIGHT = 1000, 50_000
# For a surface it pays once the rows are several times as many as its 4,096 cells.
ROWS_FOR_SURFACE_FORESIGHT = 20_000
# With more rows than this for each coefficient, the test for uneven noise takes every leverage as the same.
EVEN_LEVERAGE_PER_COEFFICIENT = 100

# ---- The search for λ outside least squares

# Beyond this a pass over the rows is dear, so it is shared among the cores, and a search stops at a hundredth of a
# standard error.
DEAR_PASS = 30_000
# With more rows than both of these, in all and for each coefficient, the weights barely move with λ. Newton's method
# then leaves that movement out of its Hessian, and ends at the same optimum.
PLENTY, PLENTY_PER_COEFFICIENT = 500, 20
# With fewer rows for each edf, Laplace's approximation fails for a skew: the median goes to the lowest rows.
ROWS_FOR_SKEW = 6.5
# With more rows than this for each coefficient, a sixteenth of them take the first steps.
SAMPLED_START_PER_COEFFICIENT = 1000
# Beyond this, separation is first looked for in a quarter as many rows. If they have none, neither have the rest.
SEPARATION_SCREEN = 40_000

# ---- Posteriors and bands

# Beyond this a row is expected at three values of its η and not five, which moves a bound by under 0.005 se.
ROWS_FOR_FEWER_POINTS = 2000
# From here, a quadratic may stand for a likelihood, if it passes an importance check.
ROWS_FOR_QUADRATIC = 2000
# A fit to more rows tabulates its band, or takes its draws as normal, wherever a check allows that.
ROWS_FOR_QUICK_BANDS = 5000

# ---- Tests of terms

# With more rows than both of these, in all and for each coefficient, a null model may keep the whole fit's weights.
HELD_WEIGHTS, HELD_WEIGHTS_PER_COEFFICIENT = 1000, 20

# ---- Local fits

# Up to here, a search along the span orders each row's neighbours once. That takes five arrays of n by n.
ORDERED_NEIGHBOURS_ROWS = 700
# Beyond this each trial window is dear, so the search may stop early, and refines its best window twice, not thrice.
THOROUGH_SEARCH_ROWS = 2000
# With more distinct x than this, a fit in one predictor is interpolated from a table, to a hundredth of a standard
# error. The uniform kernel takes running sums instead, in the windows that hold at least `RUNNING_SUM_ROWS`.
TABULATED_LOCAL_ROWS, RUNNING_SUM_ROWS = 600, 64
# Beyond this, a curve is computed without its sd until that is wanted, and windows are sought only near the targets.
LONG_LOCAL_FIT = 20_000
# The most rows for a fit that weighs every row in every window, which takes time in proportion to n².
MOST_DENSE_ROWS = 20_000
# A noise curve in one predictor is fitted to at most this many means of neighbouring squares. It has ten coefficients
# at most, so finer detail is of no use to it.
POOLED_NOISE_ROWS = 512

# ---- Many curves

# A longer curve takes so long that the cost of a call no longer matters, so `smooth_many` fits it alone. Curves with
# one design share most of their work, and gain for longer.
STACKED_ROWS, STACKED_ROWS_ON_SHARED_DESIGN = 2000, 10_000

# ---- How rows are held

# Beyond this many rows, and this many entries, a design keeps only the entries that are not zero.
BANDED_ROWS, BANDED_ENTRIES = 4096, 1 << 18
# Sorting a predictor takes so long beyond this that the terms' knots are placed in threads.
PARALLEL_KNOTS = 100_000
# The sample that stands for a Dask frame wherever a sum will not do. A frame with no more rows is fitted in memory.
SAMPLED_ROWS = 100_000
# A sum over at least twice this many rows in memory is taken in pieces of this size, which the cores share.
ROWS_IN_A_PIECE = 1 << 18
