// `in` has 1,024 numbers from 0 to 100. `work` has 4,096 zeros and `out` 1,024.
#define PAIR(name) extern "C" __global__ void name(const int* in, int* work, int* out)

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int thread_count() { return gridDim.x * blockDim.x; }

__device__ inline int atomic_read(int* word) { return atomicAdd(word, 0); }

// A wait gives up in the end, so that a bug cannot hang a GPU.
#define WAIT_UNTIL(condition) for (int patience = 1 << 20; !(condition) && --patience;)
