// Blocks that hand data to one another: last-block reductions, flags, look-back and barriers of their own.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cuda/atomic>

#include "common.cuh"

namespace cg = cooperative_groups;
using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

// Every thread gets the sum.
__device__ int block_sum(int value) {
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  return cg::reduce(tile, value, cg::plus<int>());
}

// The last block to draw a ticket adds up `count` parts, and resets the counter.
__device__ void finish(int* work, int* out, int count) {
  __shared__ bool is_last;
  unsigned* tickets = reinterpret_cast<unsigned*>(work);
  if (threadIdx.x == 0) is_last = atomicInc(tickets, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  for (int i = threadIdx.x; i < count; i += blockDim.x) atomicAdd(out, work[1 + i]);
  if (threadIdx.x == 0) *tickets = 0;
}

PAIR(last_block_without_fence) {
  int sum = block_sum(in[thread_index()]);
  if (threadIdx.x == 0) work[1 + blockIdx.x] = sum;
  if (CURED) __threadfence();
  finish(work, out, gridDim.x);
}

PAIR(last_block_with_block_fence) {
  int sum = block_sum(in[thread_index()]);
  if (threadIdx.x == 0) work[1 + blockIdx.x] = sum;
  if (CURED) __threadfence();
  else __threadfence_block();
  finish(work, out, gridDim.x);
}

PAIR(last_block_with_early_fence) {
  if (!CURED) __threadfence();
  if (threadIdx.x == 0) work[1 + blockIdx.x] = in[blockIdx.x];
  if (CURED) __threadfence();
  finish(work, out, gridDim.x);
}

PAIR(ticket_before_all_have_written) {
  work[1 + thread_index()] = in[thread_index()];
  __threadfence();
  if (CURED) __syncthreads();
  finish(work, out, thread_count());
}

PAIR(leader_fences_too_soon) {
  work[1 + thread_index()] = in[thread_index()];
  if (!CURED && threadIdx.x == 0) __threadfence();
  __syncthreads();
  if (CURED && threadIdx.x == 0) __threadfence();
  finish(work, out, thread_count());
}

PAIR(last_thread_by_relaxed_count) {
  work[1 + thread_index()] = in[thread_index()];
  if (Flag(*work).fetch_add(1, CURED ? cuda::memory_order_acq_rel : cuda::memory_order_relaxed) + 1 < thread_count()) return;
  for (int i = 0; i < thread_count(); i++) *out += work[1 + i];
}

PAIR(volatile_flag) {
  volatile int* flag = work;
  if (blockIdx.x == 1) {
    work[1] = in[1];
    if (CURED) __threadfence();
    *flag = 1;
  } else {
    WAIT_UNTIL(*flag);
    *out = work[1];
  }
}

PAIR(relaxed_store_of_flag) {
  if (blockIdx.x == 0) {
    work[1] = in[1];
    Flag(*work).store(1, CURED ? cuda::memory_order_release : cuda::memory_order_relaxed);
  } else {
    WAIT_UNTIL(Flag(*work).load(cuda::memory_order_acquire));
    *out = work[1];
  }
}

PAIR(relaxed_load_of_flag) {
  if (blockIdx.x == 0) {
    work[1] = in[1];
    Flag(*work).store(1, cuda::memory_order_release);
  } else {
    WAIT_UNTIL(Flag(*work).load(cuda::memory_order_relaxed));
    if (CURED) cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
    *out = work[1];
  }
}

PAIR(flag_of_block_scope) {
  cuda::atomic_ref<int, CURED ? cuda::thread_scope_device : cuda::thread_scope_block> flag(*work);
  if (blockIdx.x == 0) {
    work[1] = in[1];
    flag.store(1, cuda::memory_order_release);
  } else {
    WAIT_UNTIL(flag.load(cuda::memory_order_acquire));
    *out = work[1];
  }
}

// Warp 0 tells warp 1 of its block, which tells the next block.
PAIR(relay_a_flag) {
  if (threadIdx.x % 32 != 0) return;
  if (thread_index() == 0) {
    work[2] = in[1];
    __threadfence_block();
    atomicExch_block(&work[0], 1);
  } else if (thread_index() == 32) {
    WAIT_UNTIL(atomicAdd_block(&work[0], 0));
    if (CURED) __threadfence();
    atomicExch(&work[1], 1);
  } else if (thread_index() == 64) {
    WAIT_UNTIL(atomic_read(&work[1]));
    *out = work[2];
  }
}

PAIR(wait_for_the_wrong_flag) {
  int *flags = work, *values = work + 32, block = blockIdx.x;
  if (block < 2) {
    values[block] = in[block];
    __threadfence();
    atomicExch(&flags[block], 1);
  } else {
    WAIT_UNTIL(atomic_read(&flags[CURED ? 1 : 0]));
    *out = values[1];
  }
}

PAIR(only_the_leader_waits) {
  if (blockIdx.x == 0) {
    work[1 + threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 0) Flag(*work).store(1, cuda::memory_order_release);
  } else {
    if (threadIdx.x == 0) WAIT_UNTIL(Flag(*work).load(cuda::memory_order_acquire));
    if (CURED) __syncthreads();
    out[threadIdx.x] = work[1 + threadIdx.x];
  }
}

// A scan in one pass: each tile publishes its own sum, then looks back until it meets an inclusive one.
PAIR(look_back) {
  volatile int* status = work;
  int *sums = work + 64, *prefixes = work + 128, tile = blockIdx.x, sum = block_sum(in[thread_index()]);
  if (threadIdx.x != 0) return;
  sums[tile] = sum;
  __threadfence();
  status[tile] = 1;
  for (int before = tile - 1, state = 0; before >= 0 && state != 2; before--) {
    WAIT_UNTIL(state = status[before]);
    __threadfence();
    sum += state == 2 ? prefixes[before] : sums[before];
  }
  out[tile] = prefixes[tile] = sum;
  if (CURED) __threadfence();
  status[tile] = 2;
}

PAIR(free_the_slot_before_reading) {
  int *full = work, *empty = work + 1, *slot = work + 2;
  for (int item = 1; item <= 4; item++) {
    if (blockIdx.x == 0) {
      WAIT_UNTIL(atomic_read(empty) >= item - 1);
      *slot = in[item];
      __threadfence();
      atomicExch(full, item);
    } else {
      WAIT_UNTIL(atomic_read(full) >= item);
      if (CURED) out[item - 1] = *slot;
      __threadfence();
      atomicExch(empty, item);
      if (!CURED) out[item - 1] = *slot;
    }
  }
}

__device__ void meet(int* count, int goal, bool fences) {
  __syncthreads();
  if (threadIdx.x == 0) {
    if (fences) __threadfence();
    atomicAdd(count, 1);
    WAIT_UNTIL(*static_cast<volatile int*>(count) >= goal);
  }
  __syncthreads();
}

PAIR(own_grid_barrier) {
  int i = thread_index(), value = in[i];
  for (int turn = 0; turn < 3; turn++) {
    work[32 + i] = value;
    meet(work, (2 * turn + 1) * gridDim.x, CURED || turn < 2);
    value = work[32 + (i + 64) % thread_count()];
    meet(work, (2 * turn + 2) * gridDim.x, true);
  }
  out[i] = value;
}

PAIR(cluster_exchange) {
#if __CUDA_ARCH__ >= 900
  work[thread_index()] = in[thread_index()];
  cg::this_cluster().sync();
  out[thread_index()] = work[thread_index() ^ (CURED ? 32 : 64)];
#endif
}

PAIR(count_in_cluster_scope) {
#if __CUDA_ARCH__ >= 900
  int* count = CURED ? &out[blockIdx.x / 2] : out;
  asm volatile("red.relaxed.cluster.add.s32 [%0], 1;" ::"l"(count) : "memory");
#endif
}
