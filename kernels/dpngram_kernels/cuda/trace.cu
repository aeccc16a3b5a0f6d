// The trace pass: teams of lanes fill the matrices of windows and backtrack their paths.
//
// Layout. A block is one warp. Its scratch memory holds Q, and then for each team one band's edge, the masked
// rectangles and the list of peaks.
//
// Why it is fast. Most windows are small, so a warp fills four at once, having sorted a chunk of them by shape. Masking
// does not write to the matrix: it clears entries of the peak list and appends a rectangle to `masks`. Paths are mostly
// diagonal, so a team tests the next diagonal cells in parallel.

struct alignas(8) Rectangle {
  short top, left, bottom, right;

  __device__ __forceinline__ bool contains(int i, int j) const {
    return (top <= i) & (i <= bottom) & (left <= j) & (j <= right);
  }
};

__device__ __forceinline__ int get_row(Peak peak) { return ~peak >> 16 & 0xffff; }
__device__ __forceinline__ int get_column(Peak peak) { return ~peak & 0xffff; }

// Clear the peaks inside `mask`, and return the maximum remaining peak, or 0.
template <int LANES>
__device__ __forceinline__ Peak find_next_peak(Peak* peaks, int count, Rectangle mask) {
  Peak best = 0;
  for (int k = threadIdx.x % LANES; k < count; k += LANES) {
    const Peak peak = peaks[k];
    if (mask.contains(get_row(peak), get_column(peak))) peaks[k] = 0;
    else best = max(best, peak);
  }
  for (int distance = LANES / 2; distance; distance /= 2) best = max(best, __shfl_xor_sync(FULL_MASK, best, distance));
  return best;
}

// Backtrack from `peak`, set `path` to the bounding rectangle, and return the score, or 0 if `peak` is 0.
template <int LANES, int ROWS>
__device__ __forceinline__ float backtrace(const Matrix<LANES, ROWS>& q, const Scoring& scoring, Peak peak,
                                           const Rectangle* masks, int mask_count, Rectangle& path) {
  const int lane = threadIdx.x % LANES, first_lane = threadIdx.x - lane;
  float score = __int_as_float(peak >> 32);
  const Quality floor = __float_as_int(multiply(scoring.cutoff, score));
  int row = path.bottom = get_row(peak), column = path.right = get_column(peak);
  for (bool is_active = peak; __ballot_sync(FULL_MASK, is_active);) {
    // Results of lanes past the border are unused, because a path ends at the border at the latest.
    const int i = is_active ? row - lane : -1, j = column - lane;
    const Frame frame = q.column_segment[j].negate_offset();
    const Quality current = q(i, j), corner = q(i - 1, j - 1), above = q(i - 1, j), left = q(i, j - 1);
    const bool diagonal =
        current == scoring.apply_diagonal(corner, compute_distance_minus_threshold(q.row_segment[i], frame));
    const bool up =
        current == scoring.apply_gap(above, compute_distance_minus_threshold(q.row_segment[i - 1], frame));
    const int previous_i = i - (diagonal || up), previous_j = j - (diagonal || !up);
    const Quality previous = diagonal ? corner : up ? above : left;
    bool continues = previous > floor;
    for (int k = 0; continues && k < mask_count; k++) continues = !Rectangle(masks[k]).contains(previous_i, previous_j);

    const int last = __ffs(__ballot_sync(FULL_MASK, !(continues && diagonal) || lane == LANES - 1) >> first_lane) - 1;
    const Quality boundary = __shfl_sync(FULL_MASK, previous, first_lane + last);
    if (!__shfl_sync(FULL_MASK, (int)continues, first_lane + last) && is_active) {
      path.top = row - last, path.left = column - last, is_active = false;
      if (boundary > floor) score = add(score, __int_as_float(boundary | 1 << 31));
    }
    row = __shfl_sync(FULL_MASK, previous_i, first_lane + last);
    column = __shfl_sync(FULL_MASK, previous_j, first_lane + last);
  }
  return score;
}

struct TransposedBatch {
  const uint2* words;
  const long long* bounds;
  const unsigned long long* keys;

  __device__ __forceinline__ Segment get_frames(int segment, int start, int end) const {
    return {words, unsigned(bounds[segment] + start), min(end, int(bounds[segment + 1] - bounds[segment])) - start};
  }
};

// Written by backtrace.py. Sizes are in 8-byte words.
struct Trace {
  TransposedBatch rows, columns;
  const Span* windows;
  Span *deferred, *paths;  // paths past `path_capacity` are counted but not written
  Peak* scratch;
  int* counts;  // the next window, the deferred windows and the paths
  long long is_self_search, window_count, chunk_size, path_capacity, max_side, matrix_size, mask_capacity, team_size;
};

// A window, whose segment with the lower key is on the row axis.
struct OrientedWindow {
  Span span;
  bool is_swapped, is_self_pair;
  Segment row_segment, column_segment;

  __device__ __forceinline__ OrientedWindow(const Trace& trace, int index) : span(trace.windows[index]) {
    const Segment u = trace.rows.get_frames(span.row, span.top, span.bottom);
    const Segment v = trace.columns.get_frames(span.column, span.left, span.right);
    is_swapped = trace.rows.keys[span.row] > trace.columns.keys[span.column];
    is_self_pair = trace.is_self_search && span.row == span.column;
    row_segment = is_swapped ? v : u, column_segment = is_swapped ? u : v;
  }
};

template <int LANES, int ROWS>
__device__ __forceinline__ void trace_window(const Trace& trace, const Scoring& scoring, const OrientedWindow& window,
                                             int index, Quality threshold, int max_height, int max_width) {
  __shared__ int peak_counts[32 / LANES];
  const int team = threadIdx.x / LANES;
  const bool is_leader = threadIdx.x % LANES == 0, is_self_pair = LANES == 32 && window.is_self_pair;
  const bool is_swapped = window.is_swapped;
  Peak* scratch = trace.scratch + blockIdx.x * (trace.matrix_size + 32 / LANES * trace.team_size);
  int2* edge = (int2*)(scratch + trace.matrix_size + team * trace.team_size);
  Rectangle *masks = (Rectangle*)(edge + trace.max_side), path = {0, 0, -1, -1};
  const Matrix<LANES, ROWS> q = {window.row_segment, window.column_segment, max_height, max_width,
                                 is_self_pair ? scoring.min_frames : -2 * MAX_SEGMENT_FRAMES, threshold,
                                 (Quality*)scratch + team * LANES, edge, (Peak*)(masks + trace.mask_capacity),
                                 peak_counts + team};
  if (is_leader) *q.peak_count = 0;
  __syncwarp();
  q.fill(scoring);
  const int peak_count = *q.peak_count;
  for (int trace_index = 0; trace_index < scoring.max_traces; trace_index++) {
    const Peak peak = find_next_peak<LANES>(q.peaks, peak_count, path);
    if (!__ballot_sync(FULL_MASK, peak != 0)) break;
    const float score = backtrace(q, scoring, peak, masks, trace_index, path);
    const bool is_long_enough = min(path.bottom - path.top, path.right - path.left) + 1 >= scoring.min_frames;
    const bool has_self_overlap = is_self_pair && path.left <= path.bottom;
    if (is_leader) masks[trace_index] = path;
    if (is_leader && is_long_enough && __float_as_int(score) >= threshold && !has_self_overlap) {
      const Span span = trace.windows[index];
      const Rectangle r = is_swapped ? Rectangle{path.left, path.top, path.right, path.bottom} : path;
      const int slot = atomicAdd(trace.counts + 2, 1);
      if (slot < trace.path_capacity)
        trace.paths[slot] = {span.row,    span.top + r.top,   span.top + r.bottom + 1,
                             span.column, span.left + r.left, span.left + r.right + 1, score};
    }
    __syncwarp();
  }
  __syncwarp();
}

// Write to `order` the offsets from `start` of the `count` windows, sorted by shape, and return how many of them are
// traced. The others are appended to `deferred`.
template <int LANES>
__device__ __forceinline__ int sort_windows(const Trace& trace, int start, int count, unsigned char* order) {
  __shared__ unsigned keys[MAX_CHUNK_SIZE];
  constexpr unsigned DEFERRED = ~0u;
  for (int k = threadIdx.x; k < count; k += 32) {
    const OrientedWindow window(trace, start + k);
    const int height = window.row_segment.length, width = window.column_segment.length;
    const bool is_deferred = max(height, width) > trace.max_side || (LANES < 32 && window.is_self_pair);
    if (is_deferred) trace.deferred[atomicAdd(trace.counts + 1, 1)] = window.span;
    keys[k] = is_deferred ? DEFERRED : ((height - 1) / LANES << 12 | width) << 8 | k;
  }
  __syncwarp();
  int traced_count = 0;
  for (int k = threadIdx.x; k - threadIdx.x % 32 < count; k += 32) {
    const unsigned key = k < count ? keys[k] : DEFERRED;
    int rank = 0;
    for (int other = 0; other < count; other++) rank += keys[other] < key;
    if (key != DEFERRED) order[rank] = k;
    traced_count += __popc(__ballot_sync(FULL_MASK, key != DEFERRED));
  }
  __syncwarp();
  return traced_count;
}

template <int LANES>
__device__ __forceinline__ void trace_windows(const Trace& trace, const Scoring& scoring, float min_score) {
  __shared__ unsigned char order[MAX_CHUNK_SIZE];
  while (true) {
    const int start = __shfl_sync(FULL_MASK, threadIdx.x ? 0 : atomicAdd(trace.counts, (int)trace.chunk_size), 0);
    if (start >= trace.window_count) return;
    const int count = sort_windows<LANES>(trace, start, min(trace.chunk_size, trace.window_count - start), order);
    for (int first = 0; first < count; first += 32 / LANES) {
      // A team with no window repeats the last one, with a threshold that no cell reaches.
      const int rank = first + threadIdx.x / LANES, index = start + order[min(rank, count - 1)];
      const OrientedWindow window(trace, index);
      const Quality threshold =
          rank < count ? max(__float_as_int(min_score), __float_as_int(window.span.score)) : 0x7fffffff;
      int height = window.row_segment.length, width = window.column_segment.length;
      for (int distance = LANES; distance < 32; distance *= 2) {
        height = max(height, __shfl_xor_sync(FULL_MASK, height, distance));
        width = max(width, __shfl_xor_sync(FULL_MASK, width, distance));
      }
      // Minimise the band count at five rows per lane, then the rows per lane at that band count.
      const int rows = (height - 1) / (LANES * ((height - 1) / (5 * LANES) + 1)) + 1;
      if (rows <= 3) trace_window<LANES, 3>(trace, scoring, window, index, threshold, height, width);
      else if (rows == 4) trace_window<LANES, 4>(trace, scoring, window, index, threshold, height, width);
      else trace_window<LANES, 5>(trace, scoring, window, index, threshold, height, width);
    }
  }
}

#define DEFINE_TRACE(LANES)                                                                                        \
  extern "C" __global__ void __launch_bounds__(32, TRACE_WARPS)                                                    \
      trace##LANES(const Trace* trace, float gain, float intercept, float slope, float cutoff, float min_score,    \
                   int min_frames, int max_traces) {                                                               \
    trace_windows<LANES>(*trace, {gain, intercept, slope, cutoff, min_frames, max_traces}, min_score);             \
  }
DEFINE_TRACE(8)
DEFINE_TRACE(32)
