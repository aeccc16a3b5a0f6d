// What both screens share: the queue of jobs, and the list of windows.
//
// Layout. A job is one column group against one row group for each warp of a block. A lane holds four pairs in two
// Half2 words. A warp sweeps strips of rows, and passes an edge from each to the next.
//
// Why it is fast. The warps of a block start each job together, so their columns hit the L1 cache. Blocks take jobs
// from a queue until the window buffer is full, so host synchronisation is rare.

typedef unsigned Counts;  // two of 16 bits, for the pairs of a `Half2`
constexpr Counts HALF_REPLICATOR = 0x10001;

// The windows of a lane's four pairs, as `Counts`. A pair with none has a bottom of 0.
struct Windows {
  uint2 tops, bottoms, lefts, rights;
};

__device__ __forceinline__ int get_count(uint2 counts, int pair) {
  return (pair / 2 ? counts.y : counts.x) >> pair % 2 * 16 & 0xffff;
}

template <int SLICES>
struct Column {
  uint2 slices[SLICES];

  __device__ __forceinline__ void load(const uint2* frame) {
#pragma unroll
    for (int k = 0; k < SLICES; k++) slices[k] = __ldg(frame + k * 32);
  }
};

// The first columns are in shared memory, and the rest in global memory.
template <class Element>
struct Edge {
  Element *shared_memory, *global_memory;
  int shared_columns;  // a multiple of 4

  __device__ __forceinline__ Element* operator[](int j) const {
    return (j < shared_columns ? shared_memory : global_memory) + j * 32;
  }
};

template <class Operand>
struct InterleavedBatch {
  const Operand* operands;
  const int *starts, *order;
  long long group_count;
};

// Written by prefilter.py.
struct Screen {
  InterleavedBatch<Half2> rows;
  InterleavedBatch<uint2> columns;
  void* edges;
  Span* windows;
  int* counts;  // the next job, and the windows so far
  long long is_self_search, edge_length, shared_columns, window_limit;
};

extern __shared__ uint4 shared_edges[];

// Run the jobs before `job_end`. None starts once there are `window_limit` windows, so each block can exceed the limit
// by one job's pairs; the next launch resumes.
template <int WARPS, int SLICES, class EdgeElement, class Parameters>
__device__ __forceinline__ void run_jobs(const Screen& screen, int job_end, Parameters parameters) {
  __shared__ int job;
  // The shuffle tells the compiler that a warp's lanes all take the same branches.
  const int lane = threadIdx.x % 32, warp = __shfl_sync(FULL_MASK, threadIdx.x / 32, 0);
  const int shared_columns = screen.shared_columns;
  const Edge<EdgeElement> edge = {
      (EdgeElement*)shared_edges + warp * shared_columns * 32 + lane,
      (EdgeElement*)screen.edges + (blockIdx.x * WARPS + warp) * screen.edge_length * 32 + lane, shared_columns};
  while (true) {
    __syncthreads();
    if (threadIdx.x == 0)
      job = atomicAdd(screen.counts + 1, 0) < screen.window_limit ? atomicAdd(screen.counts, 1) : job_end;
    __syncthreads();
    if (job >= job_end) return;
    // Jobs run along diagonals, so that every launch raises the floors of all bins (quota.cu).
    const int row_groups = screen.rows.group_count, column_groups = screen.columns.group_count;
    const int job_rows = (row_groups + WARPS - 1) / WARPS, row_group = job % job_rows * WARPS + warp;
    const int column_group = (job / job_rows + job % job_rows * column_groups / job_rows) % column_groups;
    if (row_group >= row_groups || (screen.is_self_search && row_group / 2 > column_group)) continue;
    const int *row_start = screen.rows.starts + row_group, *column_start = screen.columns.starts + column_group;
    const Windows windows = find_windows(
        screen.rows.operands + (size_t)*row_start * SLICES * 32 + lane, row_start[1] - *row_start,
        screen.columns.operands + (size_t)*column_start * SLICES * 32 + lane, column_start[1] - *column_start, edge,
        parameters);
#pragma unroll
    for (int k = 0; k < 4; k++) {
      const int row = row_group * 8 + lane % 4 * 2 + k % 2, column = column_group * 16 + k / 2 * 8 + lane / 4;
      const int top = get_count(windows.tops, k), bottom = get_count(windows.bottoms, k);
      const int left = get_count(windows.lefts, k), right = get_count(windows.rights, k);
      // A self-search lists each pair once, and always lists the whole of each segment against itself.
      if (screen.is_self_search && row >= column ? row > column : bottom == 0) continue;
      const int i = screen.rows.order[row], j = screen.columns.order[column];
      if (i < 0 || j < 0) continue;
      screen.windows[atomicAdd(screen.counts + 1, 1)] =
          !screen.is_self_search || i < j ? Span{i, top, bottom, j, left, right}
          : j < i                         ? Span{j, left, right, i, top, bottom}
                                          : Span{i, 0, MAX_SEGMENT_FRAMES, i, 0, MAX_SEGMENT_FRAMES};
    }
  }
}
