"""The records of a posterior over the coefficients, and of the priors on λ."""

from typing import Any

from bayes_smooth.algebra.arrowhead import Arrow, Factor
from bayes_smooth.algebra.border import Regression, SparseBorder
from bayes_smooth.core.arrays import Array
from bayes_smooth.modes.factored import Influence
from bayes_smooth.posterior.draws import Draws, Shrinkage
from bayes_smooth.posterior.interface import DrawTable
from bayes_smooth.posterior.mixture import Mixture
from bayes_smooth.posterior.nodes import DiagonalNodes, FactoredNode
from bayes_smooth.posterior.pooled import PooledNodes
from bayes_smooth.posterior.priors import HalfStudent, Selective, Tabulated, Tilt
from bayes_smooth.posterior.shaped import Constraint, Shaped, shaped
from bayes_smooth.posterior.skewed import LevelSkew, Skew, SkewedMixture
from bayes_smooth.splines.cone import Cone
from bayes_smooth.storage.first_mixture import FirstMixture
from bayes_smooth.storage.kept_draws import KeptDraws, edf_alone
from bayes_smooth.storage.record import record
from bayes_smooth.terms.penalty import Penalty


def _normal(root: Any, covariance: Any, edf: Array, trace_of_square: float, **same: Any) -> FactoredNode:
    influence = Influence(inverse=Arrow(*covariance), edf=edf, trace_of_square=trace_of_square)
    return FactoredNode(factor=Factor(*root), influence=influence, **same)


def _pooled(root: Any, term_edf: Array, edf: Array, trace_of_square: float, **same: Any) -> PooledNodes:
    return PooledNodes(factor=Factor(*root), edf=term_edf, influence=edf_alone(edf, trace_of_square), **same)


def _level_skew(cumulants: Array, root: Any) -> LevelSkew:
    return LevelSkew(cumulants, Factor(*root))


def _sparse_border(dense: Array, data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> SparseBorder:
    from scipy.sparse import csr_array

    sparse = csr_array((data, indices, indptr), shape=shape)
    sparse.check_format()
    return SparseBorder(dense, sparse)


def _draws(
    seed: int,
    blocks: tuple[int, int] | None,
    penalties: Array,
    edf: Array,
    trace_of_square: float,
    typical_log_lam: Array,
    taken: Array,
    **table: Any,
) -> KeptDraws:
    return KeptDraws(
        draws=DrawTable(**table),
        gram=Arrow.of_shape(len(edf), blocks),
        penalty=Penalty(penalties),
        seed=seed,
        kept=Shrinkage(influence=edf_alone(edf, trace_of_square), log_lam=typical_log_lam, taken=taken),
    )


_EDF = {field: f"influence.{field}" for field in ("edf", "trace_of_square")}
_TABLE = {field: f"draws.{field}" for field in ("coefficients", "log_lam", "shape", "serial")}

POSTERIORS = [
    record("mixture", (Mixture, FirstMixture), "parts shares dof plug_in count seed known_shape serial"),
    record(
        "skewed_mixture",
        SkewedMixture,
        "parts shares dof plug_in count seed known_shape serial skew shape_quantiles shape_slopes",
    ),
    record(
        "sparse_border",
        SparseBorder,
        "dense",
        _sparse_border,
        **{field: f"sparse.{field}" for field in ("data", "indices", "indptr", "shape")},
    ),
    record("regression", Regression, "gain weight"),
    record("skew", Skew, "cumulants loadings duals levels"),
    record("level_skew", LevelSkew, "cumulants", _level_skew, root=lambda skew: tuple(skew.factor)),
    record(
        "normal",
        FactoredNode,
        "mean scale log_lam",
        _normal,
        root=lambda node: tuple(node.factor),
        covariance=lambda node: tuple(node.influence.inverse),
        **_EDF,
    ),
    record(
        "rotated_normals",
        DiagonalNodes,
        "weights log_lam scales means variances centre rotation edf squares is_penalized",
    ),
    record(
        "pooled_normals",
        PooledNodes,
        "weights log_lam scales means variances terms",
        _pooled,
        root=lambda nodes: tuple(nodes.factor),
        term_edf="edf",
        **_EDF,
    ),
    record(
        "draws",
        (Draws, KeptDraws),
        "seed",
        _draws,
        **_TABLE,
        blocks="gram.block_counts",
        penalties="penalty.diagonals",
        **_EDF,
        typical_log_lam="shrinkage.log_lam",
        taken="shrinkage.taken",
    ),
    record("shaped", Shaped, "free constraints", shaped, blocks="gram.block_counts"),
    record("constraint", Constraint, "label start transform cone moves_intercept"),
    record("cone", Cone, "shapes places masses root"),
    record("half_student_prior", HalfStudent, "centre dof rise"),
    record("selective_prior", Selective, "slab edge"),
    record("tilt_prior", Tilt),
    record("tabulated_prior", Tabulated, "log_lam log_density"),
]
