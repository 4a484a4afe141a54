#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__global__ void shape(int* out) {
  dim3 size = cg::this_cluster().dim_blocks();
  if (cg::this_grid().thread_rank() == 0) *out = size.x * 100 + size.y * 10 + size.z;
}

// Each block takes the index of the next block of its cluster, from that block's shared memory.
__device__ void pass(int* out) {
  __shared__ int index;
  cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x == 0) index = cg::this_grid().block_rank();
  cluster.sync();
  int* next = cluster.map_shared_rank(&index, (cluster.block_rank() + 1) % cluster.num_blocks());
  if (threadIdx.x == 0) out[index] = *next;
  cluster.sync();
}

__global__ void pass_on(int* out) { pass(out); }
__global__ void __cluster_dims__(2) pass_in_pairs(int* out) { pass(out); }
__global__ void __launch_bounds__(32, 1, 4) pass_in_fours_at_most(int* out) { pass(out); }

// The bins are spread over the dynamic shared memory of the cluster's blocks.
__global__ void histogram(const int* values, int count, int* totals, int block_bins) {
  extern __shared__ int bins[];
  cg::cluster_group cluster = cg::this_cluster();
  for (int bin = threadIdx.x; bin < block_bins; bin += blockDim.x) bins[bin] = 0;
  cluster.sync();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    atomicAdd(cluster.map_shared_rank(bins, values[i] / block_bins) + values[i] % block_bins, 1);
  }
  auto token = cluster.barrier_arrive();
  int* own = totals + cluster.block_rank() * block_bins;
  cluster.barrier_wait(static_cast<cg::cluster_group::arrival_token&&>(token));
  for (int bin = threadIdx.x; bin < block_bins; bin += blockDim.x) atomicAdd(own + bin, bins[bin]);
}

// What a block can learn of an address in block 1: its rank, whether it is its own, and whether it is unchanged.
__global__ void inspect(int* out) {
  __shared__ int word;
  int* mapped = cg::this_cluster().map_shared_rank(&word, 1);
  int is_own;
  asm volatile("{ .reg .pred p; isspacep.shared::cta p, %1; selp.s32 %0, 1, 0, p; }" : "=r"(is_own) : "l"(mapped));
  out[blockIdx.x] = cg::this_cluster().query_shared_rank(mapped) * 100 + is_own * 10 + (mapped == &word);
}

__global__ void pass_then_sum(int* out, int* total) {
  pass(out);
  if (!cg::this_grid().is_valid()) return;
  cg::this_grid().sync();
  if (cg::this_grid().thread_rank() == 0) {
    for (unsigned block = 0; block < gridDim.x; block++) *total += out[block] * block;
  }
}

__global__ void careless(int* out, bool syncs_before, bool syncs_after) {
  __shared__ int index[32];
  cg::cluster_group cluster = cg::this_cluster();
  index[threadIdx.x] = blockIdx.x;
  if (syncs_before) cluster.sync();
  out[blockIdx.x * 32 + threadIdx.x] = cluster.map_shared_rank(index, cluster.block_rank() ^ 1)[threadIdx.x];
  if (syncs_after) cluster.sync();
}

__global__ void count_down(int* left) { --*left; }
