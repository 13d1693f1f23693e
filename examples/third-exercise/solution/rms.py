"""The root mean square. The handout, rms.md, states every graded rule."""

import torch
from torch import Tensor


def rms(values: Tensor) -> Tensor:
    """Return the root mean square of a nonempty vector, with shape ()."""
    ### BEGIN SOLUTION
    return torch.linalg.vector_norm(values) / len(values) ** 0.5
    ### END SOLUTION
