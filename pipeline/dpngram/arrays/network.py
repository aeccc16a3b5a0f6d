"""A classifier with two ReLU hidden layers, and its optimiser, in NumPy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Arrays, Float32

WARMUP_STEPS = 50
LEARNING_RATE, WEIGHT_DECAY, SQUARE_DECAY = 3e-3, 0.1, 0.99


@dataclass(frozen=True, eq=False)
class Network(Arrays):
    """Each layer is `[inputs + 1, outputs]`: its weights, then its biases."""

    first: Float32
    second: Float32
    last: Float32

    def compute_class_costs(self, vectors: Float32) -> Float32:
        """Return the negative log probabilities `[classes, rows]`, relative to each row's most likely class."""
        scores = self.compute_activations(vectors)[-1].T.copy()
        np.subtract(scores.max(axis=0), scores, out=scores)
        return scores

    def compute_activations(self, vectors: Float32, dropout_masks: Float32 | None = None) -> list[Float32]:
        """Return the input, both hidden layers and the logits.

        `dropout_masks` is `[2, rows, width]` and scales the hidden units.
        """
        values = [vectors]
        for depth, layer in enumerate((self.first, self.second)):
            values.append(hidden := _apply_layer(layer, values[-1]))
            np.maximum(hidden, np.zeros_like(layer[-1]), out=hidden)  # twice as fast as with a scalar 0
            if dropout_masks is not None:
                hidden *= dropout_masks[depth]
        return [*values, _apply_layer(self.last, values[-1])]

    def backpropagate(
        self, vectors: Float32, classes: NDArray[np.intp], dropout_masks: Float32
    ) -> list[tuple[Float32, Float32]]:
        """Return, per layer, its inputs and the gradient of the cross-entropy with respect to its outputs."""
        *inputs, scores = self.compute_activations(vectors, dropout_masks)
        error = apply_softmax(scores)
        error[np.arange(len(classes)), classes] -= 1
        return self.propagate_error(inputs, error, dropout_masks)

    def propagate_error(
        self, inputs: list[Float32], error: Float32, dropout_masks: Float32
    ) -> list[tuple[Float32, Float32]]:
        """Return what `backpropagate` does, for any loss whose gradient with respect to the logits is `error`."""
        errors = [error]
        for depth, layer in ((2, self.last), (1, self.second)):
            errors.insert(0, error := error @ layer[:-1].T)
            error *= dropout_masks[depth - 1]
            error *= inputs[depth] > 0
        return list(zip(inputs, errors, strict=True))


def apply_softmax(scores: Float32) -> Float32:
    """Convert each row of the logits `scores` to probabilities in place, and return it."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)  # denormals are slow
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _apply_layer(layer: Float32, inputs: Float32) -> Float32:
    outputs: Float32 = inputs @ layer[:-1]
    outputs += layer[-1]
    return outputs


def compute_gradient(inputs: Float32, errors: Float32) -> Float32:
    """Return the gradient of one layer's weights and biases, summed over the rows."""
    gradient = np.empty((inputs.shape[1] + 1, errors.shape[1]), errors.dtype)
    np.matmul(inputs.T, errors, out=gradient[:-1])
    errors.sum(axis=0, out=gradient[-1])
    return gradient


class RMSProp:
    """RMSProp for one layer, with weight decay, linear warm-up and linear decay over `step_count` steps."""

    def __init__(self, layer: Float32, step_count: int) -> None:
        self.layer, self.step_count, self.square_sum = layer, step_count, np.zeros_like(layer)

    def __call__(self, step: int, *parts: tuple[Float32, Float32]) -> None:
        """Update the layer from its `Network.backpropagate` terms for each part of a batch."""
        gradient = compute_gradient(*map(np.concatenate, zip(*parts, strict=True)))
        rate = LEARNING_RATE * min(step / WARMUP_STEPS, 1 - step / (self.step_count + 1))
        scratch = np.square(gradient)
        scratch += 1e-12
        self.square_sum *= SQUARE_DECAY
        self.square_sum += scratch
        gradient *= rate * ((1 - SQUARE_DECAY**step) / (1 - SQUARE_DECAY)) ** 0.5
        gradient /= np.sqrt(self.square_sum, out=scratch)
        self.layer *= 1 - rate * WEIGHT_DECAY
        self.layer -= gradient
