// The operations of a transformer's forward pass, as the package `transformer` defines them.
//
// Layout. Matrices are float32, and weights float16 [outputs][inputs], both row-major. A lane loads 8 consecutive
// inputs of each: the same permutation of the inputs in both operands leaves a product unchanged.
//
// Every sum has a fixed order, so a row's result is independent of the batch. cuBLAS gives no such guarantee.

constexpr int HEAD_WIDTH = 64, TILE_SIZE = 64;

// A warp computes a tile of TILE_SIZE rows and columns, on the tensor cores. `input_width` is a multiple of 8.
extern "C" __global__ void apply_linear(const float* input, int row_count, int input_width, const uint4* weights,
                                        const float* bias, int output_width, int use_gelu, const float* residual,
                                        float* output) {
  const int tile = get_thread_index() / 32, tiles_per_row = output_width / TILE_SIZE;
  const int top = tile / tiles_per_row * TILE_SIZE, left = tile % tiles_per_row * TILE_SIZE;
  const int group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  if (top >= row_count) return;
  float4 sums[TILE_SIZE / 16][TILE_SIZE / 8] = {};
  for (int start = 0; start < input_width; start += 32) {
    const bool is_inside = start + member * 8 < input_width;
    const int k = is_inside ? start + member * 8 : 0;
    uint4 a[TILE_SIZE / 8], b[TILE_SIZE / 8];
#pragma unroll
    for (int n = 0; n < TILE_SIZE / 8; n++) {
      const float4* values = (const float4*)(input + (size_t)min(top + 8 * n + group, row_count - 1) * input_width + k);
      const float4 low = __ldg(values), high = __ldg(values + 1);
      a[n] = {pack_half2(low.x, low.y), pack_half2(low.z, low.w),
              pack_half2(high.x, high.y), pack_half2(high.z, high.w)};
      b[n] = is_inside ? __ldg(weights + ((left + 8 * n + group) * input_width + k) / 8) : uint4{};
    }
#pragma unroll
    for (int m = 0; m < TILE_SIZE / 16; m++)
#pragma unroll
      for (int n = 0; n < TILE_SIZE / 8; n++) {
        const uint4 u = a[2 * m], v = a[2 * m + 1];
        sums[m][n] = mma16({u.x, v.x}, {u.y, v.y}, b[n].x, b[n].y, sums[m][n]);
        sums[m][n] = mma16({u.z, v.z}, {u.w, v.w}, b[n].z, b[n].w, sums[m][n]);
      }
  }
  const auto activate = [&](float x) {
    return use_gelu ? __fdividef(x, 1 + exp2f(x * (GELU_LINEAR + GELU_CUBIC * x * x))) : x;
  };
#pragma unroll
  for (int m = 0; m < TILE_SIZE / 8; m++)
#pragma unroll
    for (int n = 0; n < TILE_SIZE / 8; n++) {
      const int row = top + 8 * m + group, column = left + 8 * n + 2 * member;
      if (row >= row_count) continue;
      const size_t index = (size_t)row * output_width + column;
      const float4 sum = sums[m / 2][n];
      const float2 shift = __ldg((const float2*)(bias + column));
      const float2 base = residual ? __ldg((const float2*)(residual + index)) : float2{};
      *(float2*)(output + index) = {add(base.x, activate(add(m % 2 ? sum.z : sum.x, shift.x))),
                                    add(base.y, activate(add(m % 2 ? sum.w : sum.y, shift.y)))};
    }
}

// A thread copies one of the `size` elements of `output`.
extern "C" __global__ void stack_rows(const float* input, int width, const int* indices, int size, float* output) {
  const int index = get_thread_index();
  if (index >= size) return;
  const int row = indices[index / width];
  output[index] = row < 0 ? 0 : input[(size_t)row * width + index % width];
}

__device__ __forceinline__ float sum_lanes(float value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(FULL_MASK, value, distance);
  return value;
}

// A warp normalizes one row.
extern "C" __global__ void normalize_rows(const float* input, int row_count, int width, float* output) {
  const int row = get_thread_index() / 32, lane = threadIdx.x % 32;
  if (row >= row_count) return;
  input += (size_t)row * width, output += (size_t)row * width;
  float total = 0, squares = 0;
  for (int k = lane; k < width; k += 32) total += input[k];
  const float mean = sum_lanes(total) / width;
  for (int k = lane; k < width; k += 32) squares += (input[k] - mean) * (input[k] - mean);
  const float factor = rsqrtf(sum_lanes(squares) / width + NORMALIZATION_EPSILON);
  for (int k = lane; k < width; k += 32) output[k] = (input[k] - mean) * factor;
}

// A thread computes one head of one row, with a running softmax. `windows` holds the bounds of each row's window.
// Neighbouring threads mostly share a window, so their loads of keys and values are broadcasts.
extern "C" __global__ void compute_attention(const float4* input, const int2* windows, int row_count, int head_count,
                                             const float4* padding, int padding_count, float4* output) {
  constexpr int QUADS = HEAD_WIDTH / 4;
  const int row = get_thread_index() % row_count, head = get_thread_index() / row_count, width = head_count * QUADS;
  if (head >= head_count) return;
  const int start = windows[row].x, length = windows[row].y - start, first_padding = length + PADDING_STRIDE / 2;
  const int key_count = length + max(padding_count - first_padding + PADDING_STRIDE - 1, 0) / PADDING_STRIDE;
  float4 query[QUADS], sums[QUADS] = {};
#pragma unroll
  for (int k = 0; k < QUADS; k++) query[k] = input[(size_t)row * 3 * width + head * QUADS + k];
  float peak = -1e30f, total = 0;
  for (int j = 0; j < key_count; j++) {
    const float4* key = (j < length ? input + (size_t)(start + j) * 3 * width
                                    : padding + (first_padding + (j - length) * PADDING_STRIDE) * 3 * width) +
                        width + head * QUADS;
    float4 products = {};
#pragma unroll
    for (int k = 0; k < QUADS; k++) {
      const float4 q = query[k], x = __ldg(key + k);
      products.x += q.x * x.x, products.y += q.y * x.y, products.z += q.z * x.z, products.w += q.w * x.w;
    }
    const float score = (products.x + products.y) + (products.z + products.w);
    if (score > peak) {
      const float decay = exp2f(peak - score);
      peak = score, total = multiply(total, decay);
#pragma unroll
      for (float4& sum : sums) sum = {sum.x * decay, sum.y * decay, sum.z * decay, sum.w * decay};
    }
    const float weight = multiply(exp2f(score - peak), j < length ? 1 : PADDING_STRIDE);
    total += weight;
#pragma unroll
    for (int k = 0; k < QUADS; k++) {
      const float4 x = __ldg(key + width + k);
      sums[k].x += weight * x.x, sums[k].y += weight * x.y, sums[k].z += weight * x.z, sums[k].w += weight * x.w;
    }
  }
  const float factor = 1 / total;
#pragma unroll
  for (int k = 0; k < QUADS; k++)
    output[(size_t)row * width + head * QUADS + k] = {sums[k].x * factor, sums[k].y * factor, sums[k].z * factor,
                                                      sums[k].w * factor};
}
