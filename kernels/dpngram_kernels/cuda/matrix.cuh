// The exact quality matrix of a window, filled by a team of LANES lanes. The teams of a warp run in lockstep.
//
// Layout. Each lane holds the frames of ROWS neighbouring rows in registers, and runs one column behind the lane
// above it. So a team moves along a band of LANES * ROWS rows as a wavefront, which is also the order that Q is stored
// in. Frames are stored 32 at a time as [5][32] words of 8 bytes.
//
// Why it is fast. All loads and stores are coalesced, a cell's excess takes ten 4-byte dot products, and lanes
// exchange only two shuffles per step. Cells that reach the threshold are appended to a list during the fill, so the
// matrix is never scanned.

constexpr int WORDS = FRAME_WIDTH / 8;

// The bits of a float32 quality. Non-negative values sort like integers, and negative values sort below them.
typedef int Quality;

// A cell's quality followed by the complement of its row and column, so the maximum is the first highest cell.
typedef unsigned long long Peak;

extern "C" __global__ void transpose(const uint2* frames, long long count, uint2* words) {
  const long long frame = get_thread_index();
  if (frame < count)
    for (int k = 0; k < WORDS; k++) words[(frame / 32 * WORDS + k) * 32 + frame % 32] = frames[frame * WORDS + k];
}

struct Frame {
  uint2 words[WORDS];

  __device__ __forceinline__ Frame negate_offset() const {
    Frame negated = *this;
    negated.words[WORDS - 1].y = (words[WORDS - 1].y ^ 0xff000000) + 0x01000000;
    return negated;
  }
};

struct Segment {
  const uint2* words;
  unsigned start;
  int length;

  // An out-of-range index returns the last frame.
  __device__ __forceinline__ Frame operator[](int i) const {
    const unsigned position = start + min((unsigned)i, length - 1u);
    const uint2* first_word = words + (size_t)(position / 32) * (WORDS * 32) + position % 32;
    Frame frame;
#pragma unroll
    for (int k = 0; k < WORDS; k++) frame.words[k] = __ldg(first_word + k * 32);
    return frame;
  }
};

// One of the two frames must have its offset negated. The sum is accumulated in the mantissa of a float whose ULP is
// 1. Outside the matrix the result is far below any valid excess, so a lane that has not yet entered it stays at zero.
__device__ __forceinline__ float compute_distance_minus_threshold(const Frame& u, const Frame& v,
                                                                  bool is_inside = true) {
  const float zero = 3 << 22;
  int sum = __float_as_int(zero);
#pragma unroll
  for (int k = 0; k < WORDS; k++) sum = dot4(u.words[k].y, v.words[k].y, dot4(u.words[k].x, v.words[k].x, sum));
  return add(__int_as_float(sum), is_inside ? -zero : -2 * zero);
}

struct Scoring {
  float gain, intercept, slope, cutoff;
  int min_frames, max_traces;

  __device__ __forceinline__ Quality apply_diagonal(Quality previous, float excess) const {
    return __float_as_int(add(__int_as_float(previous), multiply(gain, excess)));
  }
  __device__ __forceinline__ Quality apply_gap(Quality previous, float excess) const {
    return __float_as_int(multiply(__int_as_float(previous), add_clamped(intercept, multiply(slope, excess))));
  }
};

template <int LANES, int ROWS>
struct Matrix {
  Segment row_segment, column_segment;
  int max_height, max_width;  // of the warp's windows
  int min_lag;                // Q is 0 where the column exceeds the row by less. Only a whole warp applies it
  Quality threshold;
  Quality* qualities;  // [bands][max_width + LANES - 1][ROWS][32], from the team's first lane
  int2* edge;          // [width]: Q and G of a band's last row
  Peak* peaks;         // 0 for a cell of an appended lane that is below the threshold
  int* peak_count;

  __device__ __forceinline__ int get_band_size() const { return (max_width + LANES - 1) * ROWS * 32; }

  __device__ __forceinline__ Quality operator()(int i, int j) const {
    if (i < 0 || j < 0) return 0;
    const unsigned row_group = (unsigned)i / ROWS, lane = row_group % LANES;
    return qualities[row_group / LANES * get_band_size() + ((j + lane - row_group) * ROWS + i) * 32 + lane];
  }

  // Fill Q and append to `peaks`.
  __device__ __forceinline__ void fill(const Scoring& scoring) const {
    const int lane = threadIdx.x % LANES;
    for (int band = 0; band * LANES * ROWS < max_height; band++) {
      const int first_row = (band * LANES + lane) * ROWS;
      const int steps = max_width + min(LANES - 1, (max_height - 1) / ROWS - band * LANES);
      const int width = first_row < row_segment.length ? column_segment.length : 0;
      const int read_width = lane == 0 && band > 0 ? width : 0;
      const bool writes_edge = lane == LANES - 1 && first_row + ROWS < row_segment.length;
      Frame frames[ROWS], next = column_segment[0];
      Quality q[ROWS] = {}, g[ROWS] = {}, corner = 0;
#pragma unroll
      for (int r = 0; r < ROWS; r++) frames[r] = row_segment[first_row + r].negate_offset();
      int2 from_edge = read_width ? edge[0] : make_int2(0, 0);
      Quality* out = qualities + band * get_band_size() + lane;
#pragma unroll 2
      for (int step = 0; step < steps; step++, out += ROWS * 32) {
        const int j = step - lane;
        const bool is_inside = (unsigned)j < (unsigned)width;
        const Frame column = next;
        int2 top = make_int2(__shfl_up_sync(FULL_MASK, q[ROWS - 1], 1), __shfl_up_sync(FULL_MASK, g[ROWS - 1], 1));
        if (lane == 0) top = from_edge;
        next = column_segment[j + 1];
        if (step + 1 < read_width) from_edge = edge[step + 1];
        Quality diagonal = corner, up = top.y, max_quality = 0;
        corner = top.x;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
          const float e = compute_distance_minus_threshold(frames[r], column, is_inside);
          const Quality best = max(max(scoring.apply_diagonal(diagonal, e), g[r]), up);
          diagonal = q[r];
          q[r] = LANES == 32 && j - (first_row + r) < min_lag ? 0 : best;
          if (is_inside) out[r * 32] = q[r];
          up = g[r] = scoring.apply_gap(q[r], e);
          max_quality = max(max_quality, q[r]);
        }
        if (writes_edge && is_inside) edge[j] = make_int2(q[ROWS - 1], up);
        if (is_inside && max_quality >= threshold) append_peaks(q, first_row, j);
      }
      __syncwarp();
    }
  }

  __device__ __forceinline__ void append_peaks(const Quality (&q)[ROWS], int first_row, int j) const {
    Peak* peak = peaks + atomicAdd(peak_count, ROWS);
#pragma unroll
    for (int r = 0; r < ROWS; r++)
      peak[r] = q[r] >= threshold && first_row + r < row_segment.length
                    ? (Peak)q[r] << 32 | ~(unsigned)((first_row + r) << 16 | j)
                    : 0;
  }
};
