// Traversals and worklists. Vertex v has edges to the vertices in[2v] and in[2v + 1].
#include <cooperative_groups.h>

#include "common.cuh"

PAIR(push_largest_label) {
  int v = thread_index();
  for (int edge = 2 * v; edge < 2 * v + 2; edge++) {
    if (CURED) atomicMax(&out[in[edge]], v);
    else out[in[edge]] = max(out[in[edge]], v);
  }
}

PAIR(guarded_relaxation) {
  int v = thread_index(), *label = &out[in[v]];
  if ((CURED ? atomic_read(label) : *label) < v) atomicMax(label, v);
}

PAIR(pull_in_place) {
  int v = thread_index();
  const int* labels = CURED ? in : out;
  out[v] = max(v, labels[in[v]]);
}

PAIR(mark_reached) {
  int target = in[thread_index()];
  if (CURED || !out[target]) out[target] = 1;
}

// The stores change nothing, but another thread's test of the flag is not ordered with them.
PAIR(clear_flag_again) {
  int v = thread_index();
  if (in[v] > 50) work[0] = 0;
  out[v] = in[v] + (CURED ? 0 : work[in[v] / 101]);
}

PAIR(choose_parent) {
  int v = thread_index();
  if (CURED) atomicMax(&out[in[v]], v + 1);
  else out[in[v]] = v + 1;
}

PAIR(count_degrees_by_warp) {
  int v = thread_index() / 32;
  if (threadIdx.x % 32 != 0) return;
  if (CURED) atomicAdd(&out[in[v] % 4], 1);
  else out[in[v] % 4]++;
}

PAIR(append_to_worklist) {
  int v = thread_index();
  if (in[v] % 2 == 0) return;
  work[CURED ? atomicAdd(out, 1) : (*out)++] = v;
}

PAIR(claim_vertex) {
  int target = in[thread_index()];
  bool is_first = CURED ? atomicExch(&work[target], 1) == 0 : work[target]++ == 0;
  if (is_first) out[target] = target + 1;
}

PAIR(test_before_claiming) {
  int target = in[thread_index()];
  if ((CURED || work[target] == 0) && atomicCAS(&work[target], 0, 1) == 0) out[target] = target + 1;
}

PAIR(reset_worklist_size) {
  if (threadIdx.x == 0) *out = 5;
  if (CURED) __syncthreads();
  work[atomicAdd(out, 1)] = threadIdx.x;
}

PAIR(read_worklist_size) {
  if (in[threadIdx.x] < 50) atomicAdd(work, 1);
  if (CURED) __syncthreads();
  if (threadIdx.x == blockDim.x - 1) *out = *work;
}

PAIR(drain_worklist) {
  int slot = atomicAdd(work, 1);
  work[1 + slot] = in[threadIdx.x];
  if (CURED) __syncthreads();
  atomicAdd(out, work[blockDim.x - slot]);
}

PAIR(jump_pointers) {
  int v = threadIdx.x;
  out[v] = v / 2;
  __syncthreads();
  for (int step = 0; step < 2; step++) {
    int grandparent = out[out[v]];
    if (CURED) __syncthreads();
    out[v] = grandparent;
    __syncthreads();
  }
}

PAIR(search_by_levels) {
  auto grid = cooperative_groups::this_grid();
  int v = thread_index();
  if (v == 0) out[0] = 1;
  grid.sync();
  for (int level = 1; level < 8; level++) {
    bool is_frontier = out[v] == level;
    if (CURED) grid.sync();
    if (is_frontier && 2 * v + 2 < thread_count()) out[2 * v + 1] = out[2 * v + 2] = level + 1;
    grid.sync();
  }
}

PAIR(steal_work) {
  if (threadIdx.x != 0) return;
  for (int turn = 0; turn < 2; turn++) {
    int queue = (blockIdx.x + turn) % gridDim.x;
    int item = CURED || turn > 0 ? atomicAdd(&work[queue], 1) : atomicAdd_block(&work[queue], 1);
    atomicAdd(out, in[2 * queue + item]);
  }
}
