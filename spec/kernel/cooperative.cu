#include <cooperative_groups.h>
namespace cg = cooperative_groups;

// Each turn, every thread takes the value of the thread a block further on. It leaves -1 if the launch is not
// cooperative, so that a wrong launch fails one spec and does not lose a GPU's context.
__global__ void rotate(int* values, int turns) {
  cg::grid_group grid = cg::this_grid();
  unsigned own = grid.thread_rank();
  if (!grid.is_valid()) {
    values[own] = -1;
    return;
  }
  for (int turn = 0; turn < turns; turn++) {
    int taken = values[(own + cg::this_thread_block().size()) % grid.size()];
    grid.sync();
    values[own] = taken;
    grid.sync();
  }
}

struct Affine { char tag; double scale; short shift; };

// Block 0 sums what all blocks wrote. Its parameters have padding between them.
__global__ void gather(char first, Affine affine, int* parts, short last, int* total) {
  cg::grid_group grid = cg::this_grid();
  if (!grid.is_valid()) return;
  if (threadIdx.x == 0) parts[blockIdx.x] = first + blockIdx.x * affine.scale + affine.shift + last;
  auto token = grid.barrier_arrive();
  grid.barrier_wait(static_cast<cg::grid_group::arrival_token&&>(token));
  if (grid.thread_rank() == 0) {
    for (unsigned block = 0; block < gridDim.x; block++) *total += parts[block];
  }
}

__global__ void always_syncs(int* out) {
  if (threadIdx.x == 0) out[blockIdx.x] = 1;
  cg::this_grid().sync();
  out[0] = 2;
}

__global__ void may_sync(int* out, int syncs) {
  cg::grid_group grid = cg::this_grid();
  for (int turn = 0; turn < syncs; turn++) grid.sync();
  out[grid.thread_rank()] = 7;
}

__global__ void ranks(int* out) { out[cg::this_grid().thread_rank()] = cg::this_grid().thread_rank(); }

__global__ void is_cooperative(int* out) { *out = cg::this_grid().is_valid(); }

__global__ void skips_sync() {
  if (blockIdx.x != 1) cg::this_grid().sync();
}

__global__ void no_parameters() {
  if (cg::this_grid().is_valid()) cg::this_grid().sync();
}

__global__ void count_down(int* left) { --*left; }
