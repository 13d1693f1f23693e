"""Constructed example: the stub, handed in untouched."""

import math

import torch
from torch import Tensor


def frechet_distance(
    mean: Tensor, covariance: Tensor, reference_mean: Tensor, reference_covariance: Tensor
) -> Tensor:
    """Return the Fréchet distance from a generated Gaussian to a frozen reference.

    Args:
        mean: (D,), float32 or float64.
        covariance: (D, D), symmetric positive semidefinite.
        reference_mean: (D,).
        reference_covariance: (D, D), symmetric positive semidefinite.

    Returns:
        Shape (); dtype and device of the inputs. No input is modified.

    Gradients:
        Reach `mean` and `covariance`; never the reference. They are promised only when both
        covariances are positive definite.
    """
    _check_pair(mean, covariance, reference_mean, reference_covariance)
    raise NotImplementedError("frechet_distance")


def normalized_fd_loss(distances: Tensor, weights: Tensor, eps: float = 0.01) -> Tensor:
    """Combine the distances of R representations as sum_i w_i * d_i / (sg(d_i) + eps).

    Args:
        distances: (R,), float32 or float64.
        weights: (R,), nonnegative; dtype and device of `distances`.
        eps: Positive and finite.

    Returns:
        Shape (); dtype and device of `distances`. No input is modified.

    Gradients:
        Reach `distances` through the numerators alone; never `weights`.
    """
    _check_normalization(distances, weights, eps)
    raise NotImplementedError("normalized_fd_loss")


# The validators are provided. Each returns None or raises ValueError, and changes nothing.


def _check_gaussian(mean: Tensor, covariance: Tensor) -> None:
    """Require a finite (D,) mean and a (D, D) covariance that is valid up to round-off."""
    _check_vector("mean", mean)
    _check_like("covariance", covariance, mean, (*mean.shape, *mean.shape))
    covariance = covariance.detach()
    low, high = (bound.item() for bound in covariance.aminmax())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError("covariance holds NaN or infinity.")
    if low == high == 0:
        return
    scaled = covariance / max(-low, high)
    round_off = 16 * torch.finfo(scaled.dtype).eps * torch.linalg.vector_norm(scaled).item()
    if (scaled - scaled.T).max().item() > round_off:
        raise ValueError("covariance is not symmetric.")
    # This Cholesky factor exists just when no eigenvalue lies below -round_off, and it costs a
    # fraction of finding them. The shift is made on a copy, for this test alone.
    scaled.diagonal().add_(round_off)
    if torch.linalg.cholesky_ex(scaled.T).info.item() != 0:
        raise ValueError("covariance has a negative eigenvalue beyond round-off.")


def _check_pair(
    mean: Tensor, covariance: Tensor, reference_mean: Tensor, reference_covariance: Tensor
) -> None:
    """Require two valid Gaussians of one dimension, dtype and device."""
    _check_gaussian(mean, covariance)
    _check_like("reference_mean", reference_mean, mean, mean.shape)
    try:
        _check_gaussian(reference_mean, reference_covariance)
    except ValueError as error:
        raise ValueError(f"reference_{error}") from None


def _check_normalization(distances: Tensor, weights: Tensor, eps: float) -> None:
    """Require finite (R,) vectors, nonnegative weights and positive denominators."""
    _check_vector("distances", distances)
    _check_like("weights", weights, distances, distances.shape)
    _check_vector("weights", weights)
    if isinstance(eps, bool) or not isinstance(eps, int | float) or not 0 < eps < math.inf:
        raise ValueError(f"eps must be a positive, finite number; got {eps!r}.")
    if (lightest := min(weights.tolist())) < 0:
        raise ValueError(f"weights must be nonnegative; got {lightest}.")
    if (smallest := min((distances + eps).tolist())) <= 0:
        raise ValueError(f"every distance + eps must be positive; got {smallest}.")


def _check_vector(name: str, vector: Tensor) -> None:
    if not isinstance(vector, Tensor):
        raise ValueError(f"{name} must be a tensor; got {type(vector).__name__}.")
    if vector.dtype not in (torch.float32, torch.float64):
        raise ValueError(f"{name} must be float32 or float64; got {vector.dtype}.")
    if vector.ndim != 1 or vector.numel() == 0:
        raise ValueError(f"{name} must be a nonempty vector; got shape {tuple(vector.shape)}.")
    if not all(map(math.isfinite, vector.tolist())):
        raise ValueError(f"{name} holds NaN or infinity.")


def _check_like(name: str, tensor: Tensor, partner: Tensor, shape: tuple[int, ...]) -> None:
    if not isinstance(tensor, Tensor):
        raise ValueError(f"{name} must be a tensor; got {type(tensor).__name__}.")
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {tuple(shape)}; got {tuple(tensor.shape)}.")
    if tensor.dtype != partner.dtype or tensor.device != partner.device:
        raise ValueError(
            f"{name} must be {partner.dtype} on {partner.device}, like the other inputs; "
            f"got {tensor.dtype} on {tensor.device}."
        )
