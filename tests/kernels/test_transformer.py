"""Each backend is compared with the operations' definitions in float64."""

import numpy as np
import pytest
from scipy.special import erf, softmax

from dpngram_kernels.cuda import transformer
from dpngram_kernels.transformer import PADDING_STRIDE, cpu, int16_products
from dpngram_kernels.transformer.verification import agrees_with_cpu

pytest_plugins = ["support.gpu_fixtures"]

ON_ALL_BACKENDS = pytest.mark.parametrize(
    ("backend", "gpu"),
    [("int16", None), ("float32", None), ("cuda", 75), ("cuda", 90), ("cuda", "real")],
    indirect=True,
)


@pytest.fixture
def backend(request, gpu, monkeypatch):
    if request.param == "float32":
        monkeypatch.setattr(int16_products, "IS_SUPPORTED", False)
    return transformer if request.param == "cuda" else cpu


@ON_ALL_BACKENDS
@pytest.mark.parametrize(("row_count", "input_width"), [(1, 8), (7, 240), (70, 1536)])
def test_a_linear_layer_applies_its_bias_gelu_and_residual(backend, row_count, input_width):
    rng = np.random.default_rng(0)
    matrix, residual = rng.normal(size=(row_count, input_width)), rng.normal(size=(row_count, 128))
    weight, bias = rng.normal(0, 2 * input_width**-0.5, (128, input_width)), rng.normal(size=128)
    inputs, expected = (
        (backend.upload_matrix(matrix), backend.create_linear(weight, bias)),
        matrix @ weight.T + bias,
    )
    np.testing.assert_allclose(backend.download_matrix(backend.apply_linear(*inputs)), expected, atol=0.01)
    actual = backend.download_matrix(backend.apply_linear(*inputs, True, backend.upload_matrix(residual)))
    np.testing.assert_allclose(actual, residual + expected * (1 + erf(expected / 2**0.5)) / 2, atol=0.01)


@ON_ALL_BACKENDS
def test_parallel_sparse_and_zero_rows_do_not_overflow(backend):
    matrix = np.resize([np.ones(1536), -np.ones(1536), np.eye(1536)[3], np.zeros(1536)], (64, 1536))
    output = backend.apply_linear(backend.upload_matrix(matrix), backend.create_linear(matrix, np.zeros(64)))
    np.testing.assert_allclose(backend.download_matrix(output), matrix @ matrix.T, rtol=0.002)


@pytest.mark.parametrize("gpu", [90, "real"], indirect=True)
def test_the_self_test_passes_until_an_operation_is_wrong(gpu, monkeypatch):
    assert agrees_with_cpu(transformer)
    monkeypatch.setattr(transformer, "normalize_rows", lambda matrix: matrix)
    assert not agrees_with_cpu(transformer)


@ON_ALL_BACKENDS
def test_rows_are_stacked_and_normalized(backend):
    array = np.random.default_rng(0).normal(30, 2, (5, 72))
    matrix = backend.upload_matrix(array)
    stacked = backend.download_matrix(backend.stack_rows(matrix, np.array([[-1, 4], [2, 0]])))
    np.testing.assert_allclose(stacked, [np.r_[np.zeros(72), array[4]], np.r_[array[2], array[0]]], rtol=1e-6)
    expected = (array - array.mean(axis=1, keepdims=True)) / array.std(axis=1, keepdims=True)
    np.testing.assert_allclose(backend.download_matrix(backend.normalize_rows(matrix)), expected, atol=1e-4)


@ON_ALL_BACKENDS
def test_a_window_attends_to_itself_and_to_strided_padding(backend):
    rng, bounds = np.random.default_rng(0), np.array([0, 1, 26, 50, 110])
    matrix, padding = rng.normal(0, 0.7, (110, 3 * 128)), rng.normal(0, 0.7, (65, 3 * 128))
    matrix[30, :128] *= 100  # its scores exceed the range of a float32 power
    output = backend.compute_attention(
        backend.upload_matrix(matrix), bounds, backend.upload_matrix(padding), 2
    )
    expected = []
    for window in np.split(matrix, bounds[1:-1]):
        strided = padding[len(window) + PADDING_STRIDE // 2 :: PADDING_STRIDE].repeat(PADDING_STRIDE, axis=0)
        queries, keys, values = np.r_[window, strided].reshape(-1, 3, 2, 64).transpose(1, 2, 0, 3)
        expected.append(np.hstack(softmax(queries[:, : len(window)] @ keys.mT * np.log(2), axis=2) @ values))
    np.testing.assert_allclose(backend.download_matrix(output), np.concatenate(expected), atol=1e-3)
