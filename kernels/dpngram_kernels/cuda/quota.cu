// Drops the paths that their bins would prune, before they reach the host or are even traced (see quota.py).
//
// Layout. Each bin has KIND_COUNT rows of `slot_count` scores, as integers in descending order. The last is its floor.

constexpr int KIND_COUNT = 3;  // of pair: other recordings, the same recording, and distinct voices

struct SegmentTable {
  const int *starts, *ends;  // times
  const int* bin_offsets;    // added to the index of a time's interval, so that no two segments share a bin
  const unsigned long long* recordings;
  const signed char* voices;
};

// Written by quota.py.
struct Quota {
  SegmentTable rows, columns;
  int* scores;
  long long step, bin_duration, slot_count, voice_width, max_voice_distance;

  __device__ __forceinline__ int get_kind(const Span& span) const {
    const signed char *a = rows.voices + span.row * voice_width, *b = columns.voices + span.column * voice_width;
    int distance = 0;
    for (int k = 0; k < voice_width; k++) distance += (a[k] - b[k]) * (a[k] - b[k]);
    return distance > max_voice_distance ? 2 : rows.recordings[span.row] == columns.recordings[span.column];
  }

  // Return the bin of the midpoint of frames `start` to `end` of `segment`.
  __device__ __forceinline__ int get_bin(const SegmentTable& table, int segment, int start, int end) const {
    const unsigned origin = table.starts[segment], limit = table.ends[segment], frame = step;
    const unsigned midpoint = (min(origin + start * frame, limit) + min(origin + end * frame, limit)) / 2;
    return table.bin_offsets[segment] + int(midpoint / (unsigned)bin_duration);
  }
  __device__ __forceinline__ int* get_scores(int bin, int kind) const {
    return scores + ((size_t)bin * KIND_COUNT + kind) * slot_count;
  }
  __device__ __forceinline__ int get_floor(int bin, int kind) const { return get_scores(bin, kind)[slot_count - 1]; }

  // Return the lowest floor of the bins of frames `start` to `end` of `segment`, or of their midpoint alone.
  __device__ __forceinline__ int find_min_floor(const SegmentTable& table, int segment, int start, int end, int kind,
                                                int min_frames) const {
    const int last_end = min(end, int(table.ends[segment] - table.starts[segment] + step - 1) / (int)step);
    const int last = get_bin(table, segment, max(last_end - min_frames, start), end);
    int floor = get_floor(last, kind);
    for (int bin = get_bin(table, segment, start, start + min_frames); bin < last; bin++)
      floor = min(floor, get_floor(bin, kind));
    return floor;
  }
};

// Set the score of each window to the lowest floor that a path of `min_frames` in it can meet.
extern "C" __global__ void set_window_floors(const Quota* quota, Span* windows, int count, int min_frames) {
  if (get_thread_index() >= count) return;
  const Span span = windows[get_thread_index()];
  const int kind = quota->get_kind(span);
  windows[get_thread_index()].score =
      __int_as_float(min(quota->find_min_floor(quota->rows, span.row, span.top, span.bottom, kind, min_frames),
                         quota->find_min_floor(quota->columns, span.column, span.left, span.right, kind, min_frames)));
}

// Insert each path's score into its bins. Every slot passes the lower score on, so no lock is needed.
extern "C" __global__ void raise_floors(const Quota* quota, const Span* paths, int count) {
  if (get_thread_index() >= count) return;
  const Span path = paths[get_thread_index()];
  const int kind = quota->get_kind(path);
  const int row_bin = quota->get_bin(quota->rows, path.row, path.top, path.bottom);
  const int column_bin = quota->get_bin(quota->columns, path.column, path.left, path.right);
  for (int side = row_bin == column_bin; side < 2; side++) {
    int *scores = quota->get_scores(side ? column_bin : row_bin, kind), score = __float_as_int(path.score);
    if (score > scores[quota->slot_count - 1])
      for (int slot = 0; slot < quota->slot_count; slot++) score = min(score, atomicMax(scores + slot, score));
  }
}

// Append to `selected` the paths that reach the floor of either of their bins.
extern "C" __global__ void select_paths(const Quota* quota, const Span* paths, int count, Span* selected,
                                        int* selected_count) {
  if (get_thread_index() >= count) return;
  const Span path = paths[get_thread_index()];
  const int kind = quota->get_kind(path);
  const int row_floor = quota->get_floor(quota->get_bin(quota->rows, path.row, path.top, path.bottom), kind);
  const int column_floor = quota->get_floor(quota->get_bin(quota->columns, path.column, path.left, path.right), kind);
  if (__float_as_int(path.score) >= min(row_floor, column_floor)) selected[atomicAdd(selected_count, 1)] = path;
}
