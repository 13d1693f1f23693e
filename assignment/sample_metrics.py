# Generated stub 6a2cfc20. Fill in the functions; keep their names and arguments.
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
    raise NotImplementedError("kernel_distance")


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
    raise NotImplementedError("precision_recall")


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
    raise NotImplementedError("density_coverage")
