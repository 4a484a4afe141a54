// The first three are launched with one thread, so that the time is the launch's and not the kernel's.

extern "C" __global__ void increment(int* counter) { *counter += 1; }

extern "C" __global__ void add(int* counter, int amount) { *counter += amount; }

extern "C" __global__ void add_from(int* counter, const int* amount) { *counter += *amount; }

extern "C" __global__ void accumulate(int n, const int* amounts, int* sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sums[i] += amounts[i];
}

// Adds the value that all the sums should share to the counter, and makes it negative if one differs.
extern "C" __global__ void tally(int n, const int* sums, int* counter) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) atomicAdd(counter, sums[0]);
  if (i < n && sums[i] != sums[0]) atomicOr(counter, -2147483647 - 1);
}

extern "C" __global__ void scale(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i];
}

extern "C" __global__ void plus(int n, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += x[i];
}

extern "C" __global__ void squash(int n, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = tanhf(y[i]);
}

// n is a power of two.
extern "C" __global__ void shift(int n, const unsigned* x, unsigned* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[(i + 257) & (n - 1)] * 3 + x[0] + 1;
}

// Counts the elements that are close to a pattern, which repeats.
extern "C" __global__ void count_close(int n, const float* y, int period, const float* pattern, int* counter) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int close = __syncthreads_count(i < n && fabsf(y[i] - pattern[i % period]) <= 1e-5f);
  if (threadIdx.x == 0) atomicAdd(counter, close);
}
