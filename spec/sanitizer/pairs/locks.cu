// Critical sections.
#include <cuda/atomic>

#include "common.cuh"

__device__ void lock(int* word, bool fences = true) {
  WAIT_UNTIL(atomicCAS(word, 0, 1) == 0);
  if (fences) __threadfence();
}

__device__ void unlock(int* word, bool fences = true) {
  if (fences) __threadfence();
  atomicExch(word, 0);
}

PAIR(unlock_without_fence) {
  if (threadIdx.x != 0) return;
  lock(work);
  *out += in[blockIdx.x];
  unlock(work, CURED);
}

PAIR(lock_without_fence) {
  if (threadIdx.x != 0) return;
  lock(work, CURED);
  *out += in[blockIdx.x];
  unlock(work);
}

PAIR(lock_with_block_fences) {
  if (threadIdx.x % 32 != 0) return;
  int group = CURED ? blockIdx.x : 0;
  lock(&work[group], false);
  __threadfence_block();
  out[group] += in[thread_index() / 32];
  __threadfence_block();
  unlock(&work[group], false);
}

PAIR(lock_of_block_scope) {
  if (threadIdx.x != 0) return;
  WAIT_UNTIL((CURED ? atomicCAS(work, 0, 1) : atomicCAS_block(work, 0, 1)) == 0);
  __threadfence();
  *out += in[blockIdx.x];
  unlock(work);
}

PAIR(volatile_data_without_fences) {
  if (threadIdx.x != 0) return;
  volatile int* total = out;
  lock(work, CURED);
  *total = *total + in[blockIdx.x];
  unlock(work, CURED);
}

PAIR(one_thread_skips_the_lock) {
  if (threadIdx.x != 0) return;
  bool locks = CURED || blockIdx.x != 2;
  if (locks) lock(work);
  *out += in[blockIdx.x];
  if (locks) unlock(work);
}

PAIR(lock_the_wrong_bucket) {
  int key = in[thread_index()], *word = &work[CURED ? key % 8 : threadIdx.x];
  lock(word);
  out[key % 8] += key;
  unlock(word);
}

PAIR(update_after_unlocking) {
  if (threadIdx.x != 0) return;
  lock(work);
  int slot = out[0]++;
  if (CURED) out[1] += slot;
  unlock(work);
  if (!CURED) out[1] += slot;
}

PAIR(unlock_by_plain_store) {
  if (threadIdx.x != 0) return;
  lock(work);
  *out += in[blockIdx.x];
  __threadfence();
  if (CURED) *static_cast<volatile int*>(work) = 0;
  else *work = 0;
}

PAIR(unlock_before_the_block_is_done) {
  if (threadIdx.x == 0) lock(work);
  __syncthreads();
  out[threadIdx.x] += in[thread_index()];
  if (CURED) __syncthreads();
  if (threadIdx.x == 0) unlock(work);
}

PAIR(ticket_lock) {
  if (threadIdx.x % 32 != 0) return;
  cuda::atomic_ref<int, cuda::thread_scope_device> next(work[0]), serving(work[1]);
  int ticket = next.fetch_add(1, cuda::memory_order_relaxed);
  WAIT_UNTIL(serving.load(cuda::memory_order_acquire) == ticket);
  *out += in[thread_index() / 32];
  serving.store(ticket + 1, CURED ? cuda::memory_order_release : cuda::memory_order_relaxed);
}

PAIR(lock_in_shared_memory) {
  __shared__ int word, total;
  if (threadIdx.x == 0) word = total = 0;
  __syncthreads();
  if (threadIdx.x % 32 == 0) {
    WAIT_UNTIL(atomicCAS(&word, 0, 1) == 0);
    if (CURED) __threadfence_block();
    total += in[threadIdx.x / 32];
    if (CURED) __threadfence_block();
    atomicExch(&word, 0);
  }
  __syncthreads();
  *out = total;
}

// The cure is the usual loop, which begins with a plain read.
PAIR(update_without_swap) {
  int value = in[thread_index()], seen = *out;
  if (!CURED) {
    atomicExch(out, seen + value);
    return;
  }
  for (int assumed = seen + 1; assumed != seen;) {
    assumed = seen;
    seen = atomicCAS(out, assumed, assumed + value);
  }
}
