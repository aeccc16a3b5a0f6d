// The screen of the exhaustive search: an upper bound on the recurrence, in float16 on the tensor cores.
//
// Layout. A row group is split into strips of TALL_STRIP_ROWS and SHORT_STRIP_ROWS rows, which minimises padding. A
// strip's edge holds, per column, the inputs of the next row: (Q, Q) of the previous column, and (G, G).
//
// Why it is fast. The row frames stay in registers while the column frames are streamed. The excess is never stored,
// lanes do not communicate, and the part of the edges in global memory fits in the L2 cache.

constexpr int SLICES = FRAME_WIDTH / 8, FRAGMENTS = SLICES * 32;  // in one frame of a group

// Computed by error_bounds.py. Read from memory, because a kernel parameter would be copied for every product.
struct Constants {
  uint2 bias;
  Half2 slope, intercept, threshold;
};

// 1 + 2^-10: the factor that compensates for the rounding error of a diagonal step.
constexpr Half2 ROUNDING_COMPENSATION = 0x3c01 * HALF_REPLICATOR;

template <int ROWS>
struct Strip {
  Half2 rows[ROWS][SLICES], q[ROWS][2] = {}, g[ROWS][2] = {};

  // Advance by one column. `top` and the result are elements of an edge.
  __device__ __forceinline__ uint4 advance(const Column<SLICES>& column, uint4 top, Constants constants,
                                           Half2 (&peaks)[2]) {
    const uint2* a = column.slices;
    Half2 diagonal[2] = {top.x, top.y}, up[2] = {top.z, top.w};
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      uint2 sum = mma16(a[0], a[1], rows[r][0], rows[r][1], constants.bias);
      sum = mma8(a[4], rows[r][4], mma16(a[2], a[3], rows[r][2], rows[r][3], sum));
#pragma unroll
      for (int h = 0; h < 2; h++) {
        const Half2 excess = h ? sum.y : sum.x, step = fma2(diagonal[h], ROUNDING_COMPENSATION, excess);
        diagonal[h] = q[r][h];
        q[r][h] = max2(max2(step, g[r][h]), up[h]);  // G is never negative, so it does the clamp at zero
        up[h] = g[r][h] = multiply2(q[r][h], fma2_clamped(excess, constants.slope, constants.intercept));
        if (r % 2) peaks[h] = max2(max2(peaks[h], q[r - 1][h]), q[r][h]);
      }
    }
    return make_uint4(diagonal[0], diagonal[1], up[0], up[1]);
  }

  // Return, as `Counts`, the number of columns up to the last that reaches the threshold. Pointers address this lane's
  // fragments. Loads prefetch two columns, so they read past the end of `columns` and `edge`.
  __device__ __forceinline__ uint2 sweep(const Half2* frames, const uint2* columns, int width, Edge<uint4> edge,
                                         Constants constants) {
#pragma unroll
    for (int k = 0; k < ROWS * SLICES; k++) rows[k / SLICES][k % SLICES] = __ldg(frames + k * 32);
    Column<SLICES> even, odd;
    even.load(columns), odd.load(columns += FRAGMENTS);
    uint4 *position = edge[0], top0 = position[0], top1 = position[32];
    uint2 widths = {};
#pragma unroll 1
    for (int j = 0; j < width; j += 2) {
      uint4* next = edge[j + 2];
      Half2 peaks[2] = {};
      position[0] = advance(even, top0, constants, peaks), top0 = next[0];
      even.load(columns += FRAGMENTS);
      position[32] = advance(odd, top1, constants, peaks), top1 = next[32];
      odd.load(columns += FRAGMENTS);
      widths.x = blend(compare_ge2(peaks[0], constants.threshold), (j + 2) * HALF_REPLICATOR, widths.x);
      widths.y = blend(compare_ge2(peaks[1], constants.threshold), (j + 2) * HALF_REPLICATOR, widths.y);
      position = next;
    }
    return widths;
  }
};

// Return windows that start at the first cell, and past which no cell reaches the threshold.
__device__ __forceinline__ Windows find_windows(const Half2* rows, int height, const uint2* columns, int width,
                                                Edge<uint4> edge, Constants constants) {
  for (int j = 0; j < width; j++) *edge[j] = make_uint4(0, 0, 0, 0);
  uint2 heights = {}, widths = {};
  for (int i = 0; i < height;) {
    const Half2* frames = rows + i * FRAGMENTS;
    uint2 strip_widths;
    if ((height - i) % TALL_STRIP_ROWS)
      strip_widths = Strip<SHORT_STRIP_ROWS>().sweep(frames, columns, width, edge, constants), i += SHORT_STRIP_ROWS;
    else
      strip_widths = Strip<TALL_STRIP_ROWS>().sweep(frames, columns, width, edge, constants), i += TALL_STRIP_ROWS;
    heights.x = blend(__vcmpne2(strip_widths.x, 0), i * HALF_REPLICATOR, heights.x);
    widths.x = __vmaxu2(widths.x, strip_widths.x);
    heights.y = blend(__vcmpne2(strip_widths.y, 0), i * HALF_REPLICATOR, heights.y);
    widths.y = __vmaxu2(widths.y, strip_widths.y);
  }
  return {{}, heights, {}, widths};
}

extern "C" __global__ void __launch_bounds__(EXHAUSTIVE_WARPS * 32, 1)
    exhaustive_screen(const Screen* screen, int job_end, const Constants* constants) {
  run_jobs<EXHAUSTIVE_WARPS, SLICES, uint4>(*screen, job_end, *constants);
}
