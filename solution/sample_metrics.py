"""Compare two sets of features without fitting a Gaussian to either.

KID is from Bińkowski et al., "Demystifying MMD GANs" (2018). Precision and recall are from
Kynkäänniemi et al., "Improved Precision and Recall Metric for Assessing Generative Models"
(2019). Density and coverage are from Naeem et al., "Reliable Fidelity and Diversity Metrics for
Generative Models" (2020).

The ball of a row is centred on it. Its radius is the Euclidean distance to the k-th nearest
*other* row of the same set; duplicates count as other rows. A point on the boundary is outside.
"""

import torch
from torch import Tensor


def _check_features(generated: Tensor, reference: Tensor) -> None:
    """Raise ValueError unless both sets are finite matrices with equal d, dtype and device."""
    for name, features in (("generated", generated), ("reference", reference)):
        if not isinstance(features, Tensor):
            raise ValueError(
                f"{name} must be a tensor; got {type(features).__name__}. "
                "Convert it with torch.as_tensor."
            )
        if features.ndim != 2 or features.shape[1] == 0:
            raise ValueError(
                f"{name} must have shape (rows, d) with d >= 1; got {tuple(features.shape)}. "
                "Put one sample in each row."
            )
        if features.dtype not in (torch.float32, torch.float64):
            raise ValueError(
                f"{name} must be float32 or float64; got {features.dtype}. "
                "Convert it with .float() or .double()."
            )
        if len(features) < 2:
            raise ValueError(
                f"{name} needs at least 2 rows, because no row is paired with itself; "
                f"got {len(features)}. Draw more samples."
            )
        for extreme in torch.aminmax(features.detach()):  # NaN propagates to both extremes
            if not abs(extreme.item()) < torch.inf:
                raise ValueError(
                    f"{name} must be finite; it contains {extreme.item()}. "
                    "Remove those rows, or fix the code that produced them."
                )
    for attribute, generated_value, reference_value, remedy in (
        ("d", generated.shape[1], reference.shape[1], "Use one feature extractor for both."),
        ("dtype", generated.dtype, reference.dtype, "Convert one with .to(other.dtype)."),
        ("device", generated.device, reference.device, "Move one with .to(other.device)."),
    ):
        if generated_value != reference_value:
            raise ValueError(
                f"generated and reference must have the same {attribute}; "
                f"got {generated_value} and {reference_value}. {remedy}"
            )


def _check_neighbors(k: int, features: Tensor) -> None:
    """Raise ValueError unless every row of `features` has a k-th nearest other row."""
    if isinstance(k, bool) or not isinstance(k, int) or k < 1:
        raise ValueError(f"k must be an int of at least 1; got {k!r}. Pass a count, such as k=5.")
    if k >= len(features):
        raise ValueError(
            f"k={k} needs at least {k + 1} rows, because a row is not its own neighbour; "
            f"got {len(features)}. Reduce k or draw more samples."
        )


### BEGIN SOLUTION
import itertools  # noqa: E402 (here, so that the stub omits it)
from collections.abc import Iterator  # noqa: E402

_BLOCK_SIZE = 512  # rows per block, so that no (M, N) matrix is held in memory


def _split_rows(row_count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_SIZE) for start in range(0, row_count, _BLOCK_SIZE)]


def _compute_mean_kernel(x: Tensor, y: Tensor, origin: Tensor, within: bool) -> Tensor:
    """Return the mean of (x.y / d + 1)^3 - 1 over all pairs of rows, or if `within` over i < j."""
    # A common offset would dominate the round-off of x.y. So write x = u + c and y = v + c, with
    # c = origin, and add the terms of x.y = u.v + (u.c + c.c) + v.c in float64.
    u, v = x - origin, y - origin
    row_terms = (u @ origin).double() + origin.double().square().sum()
    column_terms = (v @ origin).double()
    total = row_terms.new_zeros(())
    for rows, columns in itertools.product(_split_rows(len(x)), _split_rows(len(y))):
        if within and columns.start < rows.start:
            continue
        products = u[rows] @ v[columns].T + row_terms[rows, None] + column_terms[columns]
        t = products / x.shape[1]
        kernel = t * (3 + t * (3 + t))  # the 1 cancels in KID, and would round away a small t
        total += kernel.triu(diagonal=1).sum() if within and rows == columns else kernel.sum()
    pair_count = len(x) * (len(x) - 1) / 2 if within else len(x) * len(y)
    return total / pair_count


def _center_and_scale(generated: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    """Return copies of both sets, translated and scaled alike, which changes no ball score.

    Translation removes a common offset, which would dominate the round-off of the distances.
    Scaling keeps their squares in range (G5). Both steps are exact for integer features (B3).
    Round-off remains relative to the largest translated row (G6).
    """
    extremes = torch.stack([*generated.aminmax(), *reference.aminmax()])
    largest = extremes.abs().max().clamp(min=torch.finfo(extremes.dtype).tiny)
    scale = 2.0 ** -int(largest.frexp().exponent)
    origin = scale * reference[:32].median(dim=0).values  # a median ignores an outlying row
    return (scale * generated).sub_(origin), (scale * reference).sub_(origin)


def _iterate_squared_distances(
    x: Tensor, y: Tensor, within: bool = False
) -> Iterator[tuple[slice, Tensor]]:
    """Yield a slice of rows of `x` and their squared distances to `y`, one block at a time.

    If `within`, `y` is `x`, and the columns before `rows.start` are omitted.
    """
    # |x - y|^2 = |x|^2 + |y|^2 - 2 x.y
    x_squared = torch.einsum("id,id->i", x, x)
    y_squared = torch.einsum("jd,jd->j", y, y)
    for rows in _split_rows(len(x)):
        columns = slice(rows.start if within else 0, None)
        distances = torch.addmm(y_squared[columns], x[rows], y[columns].T, alpha=-2)
        yield rows, distances.add_(x_squared[rows, None]).clamp_(min=0)


def _compute_squared_radii(features: Tensor, k: int) -> Tensor:
    """Return the squared distance from each row to its k-th nearest other row (B1, B2)."""
    # The k + 1 smallest values for each row, in ascending order. Column 0 is the row itself.
    nearest = features.new_full((len(features), k + 1), torch.inf)

    def update_nearest(rows: slice, distances: Tensor) -> None:
        candidates = torch.cat([nearest[rows], distances], dim=1)
        nearest[rows] = candidates.topk(k + 1, largest=False).values

    # Distances are symmetric, so each block of the upper triangle also serves the later rows.
    for rows, distances in _iterate_squared_distances(features, features, within=True):
        update_nearest(rows, distances)
        update_nearest(slice(rows.stop, None), distances[:, _BLOCK_SIZE:].T)
    return nearest[:, k]


### END SOLUTION


def kernel_distance(generated: Tensor, reference: Tensor) -> Tensor:
    """Estimate KID: the unbiased squared MMD under the kernel (x.y / d + 1)^3.

    The whole sets are used. No row is paired with itself within a set; every pair between the
    sets is included.

    Args:
        generated: (M, d), float32 or float64, M >= 2.
        reference: (N, d), N >= 2; dtype and device of `generated`.

    Returns:
        Shape (); dtype and device of the inputs. It may be negative, and is never clipped.
        No input is modified, and no gradient is required.
    """
    _check_features(generated, reference)
    ### BEGIN SOLUTION
    x, y = generated.detach(), reference.detach()
    origin = y.mean(dim=0)
    within_generated = _compute_mean_kernel(x, x, origin, within=True)
    within_reference = _compute_mean_kernel(y, y, origin, within=True)
    between = _compute_mean_kernel(x, y, origin, within=False)
    estimate = within_generated + within_reference - 2 * between
    return estimate.to(generated.dtype)
    ### END SOLUTION


def precision_recall(generated: Tensor, reference: Tensor, k: int = 3) -> tuple[Tensor, Tensor]:
    """Measure how much of each set lies inside the balls of the other.

    Args:
        generated: (M, d), float32 or float64.
        reference: (N, d); dtype and device of `generated`.
        k: The rank of the neighbour that sets each radius; 1 <= k < min(M, N).

    Returns:
        (precision, recall), each of shape () with the dtype and device of the inputs. Precision
        is the fraction of generated rows inside at least one reference ball; recall is the
        fraction of reference rows inside at least one generated ball. No input is modified, and
        no gradient is required.
    """
    _check_features(generated, reference)
    _check_neighbors(k, generated)
    _check_neighbors(k, reference)
    ### BEGIN SOLUTION
    generated, reference = _center_and_scale(generated.detach(), reference.detach())
    generated_radii = _compute_squared_radii(generated, k)
    reference_radii = _compute_squared_radii(reference, k)
    in_reference_ball = generated.new_zeros(len(generated), dtype=torch.bool)
    in_generated_ball = reference.new_zeros(len(reference), dtype=torch.bool)
    for rows, distances in _iterate_squared_distances(reference, generated):
        in_reference_ball |= (distances < reference_radii[rows, None]).any(dim=0)
        in_generated_ball[rows] = (distances < generated_radii).any(dim=1)
    precision = in_reference_ball.to(generated.dtype).mean()
    recall = in_generated_ball.to(generated.dtype).mean()
    return precision, recall
    ### END SOLUTION


def density_coverage(generated: Tensor, reference: Tensor, k: int = 5) -> tuple[Tensor, Tensor]:
    """Measure how many generated rows lie inside the balls of the reference.

    Args:
        generated: (M, d), float32 or float64, M >= 2.
        reference: (N, d); dtype and device of `generated`.
        k: The rank of the neighbour that sets each radius; 1 <= k < N.

    Returns:
        (density, coverage), each of shape () with the dtype and device of the inputs. Density is
        the mean number of reference balls that contain a generated row, divided by k, and may
        exceed one. Coverage is the fraction of reference balls that contain at least one generated
        row. No input is modified, and no gradient is required.
    """
    _check_features(generated, reference)
    _check_neighbors(k, reference)
    ### BEGIN SOLUTION
    generated, reference = _center_and_scale(generated.detach(), reference.detach())
    radii = _compute_squared_radii(reference, k)
    points_per_ball = reference.new_zeros(len(reference), dtype=torch.float64)
    for rows, distances in _iterate_squared_distances(reference, generated):
        points_per_ball[rows] = (distances < radii[rows, None]).sum(dim=1)
    density = points_per_ball.sum() / (k * len(generated))
    coverage = (points_per_ball > 0).double().mean()
    return density.to(generated.dtype), coverage.to(generated.dtype)
    ### END SOLUTION
