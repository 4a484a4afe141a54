__global__ void plain(float* x) { x[threadIdx.x] += 1; }

__global__ void __launch_bounds__(96) bounded(float* x) { x[threadIdx.x] += 1; }

__global__ void tiled(float* x) {
  __shared__ float tile[2500];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

// An array that is indexed at run time lives in local memory.
__global__ void indexed(int* x) {
  int copy[100];
  for (int i = 0; i < 100; i++) copy[i] = x[i];
  x[threadIdx.x] = copy[x[0]];
}

// Every sum stays in a register until the end.
template <int SUMS> __device__ void accumulate(float* x, int turns) {
  float sums[SUMS];
#pragma unroll
  for (int i = 0; i < SUMS; i++) sums[i] = x[i];
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) {
#pragma unroll
    for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * sums[(i + 1) % SUMS] + 1;
  }
#pragma unroll
  for (int i = 0; i < SUMS; i++) x[SUMS + i] = sums[i];
}

__global__ void hungry(float* x, int turns) { accumulate<40>(x, turns); }
__global__ void greedy(float* x, int turns) { accumulate<140>(x, turns); }

__global__ void six_barriers() { asm volatile("bar.sync 5;"); }
