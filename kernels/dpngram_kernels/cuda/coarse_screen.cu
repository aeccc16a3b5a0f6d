// The coarse screen, computed exactly in float16 on the tensor cores.
//
// Layout. Quality and excess are in units of COARSE_CAP, so they are multiples of 2^-11 under 1 in magnitude, which
// float16 holds exactly, and a saturating addition does both clamps. Padding frames are NaN, which it turns to 0.
// A strip's edge holds, per column, Q of the strip's last row in the previous column.
//
// Why it is fast. 128 cells take two matrix products, two additions and one maximum of three. The row frames stay in
// registers, and hits are located only once per WINDOW_GRID x WINDOW_GRID cells.

constexpr int COARSE_SLICES = COARSE_WIDTH / 8, COARSE_FRAGMENTS = COARSE_SLICES * 32;

// The blocks with hits on one axis, for the two pairs of a `Half2`. Counts under 2^14 sort as float16 does.
struct HitRange {
  static constexpr int ORIGIN = 0x3fff;
  Counts reversed_start = 0, end = 0;

  __device__ __forceinline__ void add_block(unsigned hit_mask, int start) {
    reversed_start = max2(reversed_start, hit_mask & (ORIGIN - max(start - WINDOW_LEAD, 0)) * HALF_REPLICATOR);
    end = max2(end, hit_mask & (start + WINDOW_GRID) * HALF_REPLICATOR);
  }
  // In frames, of which a coarse frame has two.
  __device__ __forceinline__ Counts get_start() const { return 2 * (ORIGIN * HALF_REPLICATOR - reversed_start); }
  __device__ __forceinline__ Counts get_end() const { return 2 * end; }
};

struct CoarseSweep {
  const Half2* rows;
  const uint2* columns;
  int height, width;
  Edge<uint2> edge;
  Half2 threshold;
  HitRange row_hits[2], column_hits[2];

  // Sweep the rows from `top` in strips of ROWS, and the remainder in shorter strips.
  template <int ROWS>
  __device__ __forceinline__ void sweep_strips(int top) {
    for (; top + ROWS <= height; top += ROWS) sweep_strip<ROWS>(top);
    if constexpr (ROWS > WINDOW_GRID) sweep_strips<ROWS - WINDOW_GRID>(top);
  }

  // Loads prefetch two columns, so they read past the end of `columns`.
  template <int ROWS>
  __device__ __forceinline__ void sweep_strip(int top) {
    constexpr int BLOCKS = ROWS / WINDOW_GRID;
    Half2 frames[ROWS][COARSE_SLICES], q[ROWS][2] = {}, row_peaks[BLOCKS][2] = {};
    // With an int product, the compiler computes each load's address separately.
    const Half2* strip = rows + (size_t)top * COARSE_FRAGMENTS;
#pragma unroll
    for (int k = 0; k < ROWS * COARSE_SLICES; k++) frames[k / COARSE_SLICES][k % COARSE_SLICES] = __ldg(strip + k * 32);
    Column<COARSE_SLICES> buffers[2];
    const uint2* next = columns + COARSE_FRAGMENTS;
    buffers[0].load(columns), buffers[1].load(next);
#pragma unroll 1
    for (int left = 0; left < width; left += WINDOW_GRID) {
      uint2 *position = edge[left], corners[WINDOW_GRID];
      Half2 peaks[BLOCKS][2] = {};
#pragma unroll
      for (int j = 0; j < WINDOW_GRID; j++) corners[j] = top ? position[j * 32] : uint2{};
#pragma unroll
      for (int j = 0; j < WINDOW_GRID; j++) {
        const uint2* a = buffers[j % 2].slices;
        position[j * 32] = {q[ROWS - 1][0], q[ROWS - 1][1]};
#pragma unroll
        for (int r = ROWS - 1; r >= 0; r--) {
          uint2 excess = mma16(a[0], a[1], frames[r][0], frames[r][1], uint2{});
          excess = mma16(a[2], a[3], frames[r][2], frames[r][3], excess);
#pragma unroll
          for (int h = 0; h < 2; h++) {
            q[r][h] = add2_clamped(r ? q[r - 1][h] : h ? corners[j].y : corners[j].x, h ? excess.y : excess.x);
            if (r % 2 == 0) peaks[r / WINDOW_GRID][h] = max2(max2(peaks[r / WINDOW_GRID][h], q[r][h]), q[r + 1][h]);
          }
        }
        buffers[j % 2].load(next += COARSE_FRAGMENTS);
      }
#pragma unroll
      for (int h = 0; h < 2; h++) {
        Half2 column_peak = peaks[0][h];
#pragma unroll
        for (int block = 0; block < BLOCKS; block++) {
          row_peaks[block][h] = max2(row_peaks[block][h], peaks[block][h]);
          if (block) column_peak = max2(column_peak, peaks[block][h]);
        }
        column_hits[h].add_block(compare_ge2(column_peak, threshold), left);
      }
    }
#pragma unroll
    for (int k = 0; k < 2 * BLOCKS; k++)
      row_hits[k % 2].add_block(compare_ge2(row_peaks[k / 2][k % 2], threshold), top + k / 2 * WINDOW_GRID);
  }
};

__device__ __forceinline__ Windows find_windows(const Half2* rows, int height, const uint2* columns, int width,
                                                Edge<uint2> edge, Half2 threshold) {
  CoarseSweep sweep = {rows, columns, height, width, edge, threshold};
  sweep.sweep_strips<COARSE_STRIP_ROWS>(0);
  const HitRange *y = sweep.row_hits, *x = sweep.column_hits;
  return {{y[0].get_start(), y[1].get_start()}, {y[0].get_end(), y[1].get_end()},
          {x[0].get_start(), x[1].get_start()}, {x[0].get_end(), x[1].get_end()}};
}

extern "C" __global__ void __launch_bounds__(COARSE_WARPS * 32, 1)
    coarse_screen(const Screen* screen, int job_end, const Half2* threshold) {
  run_jobs<COARSE_WARPS, COARSE_SLICES, uint2>(*screen, job_end, *threshold);
}
