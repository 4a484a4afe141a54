#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x

__global__ void step(int n, unsigned* x, unsigned salt) {
  INDEX;
  if (i < n) x[i] = x[i] * 31u + salt;
}

// With a distance of 0 each thread needs only its own element.
__global__ void pull(int n, const unsigned* from, unsigned* to, int distance) {
  INDEX;
  if (i < n) to[i] = from[i + distance] + 1; // pull
}

__global__ void rotate(int n, const unsigned* from, unsigned* to) {
  INDEX;
  if (i < n) to[i] = from[(i + n / 2 + 1) % n] + 1;
}

// Reverses the elements of each block.
__global__ void mirror(const unsigned* from, unsigned* to) {
  INDEX;
  to[i] = from[(blockIdx.x + 1) * blockDim.x - 1 - threadIdx.x];
}

__global__ void count_down(int* left) { *left -= 1; }

__global__ void clash(unsigned* x) {
  if (blockIdx.x == 1 && threadIdx.x / 2 == 3) x[0] = threadIdx.x; // clash
}

__global__ void look_up(const unsigned* rows, const float* table, float* out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = table[rows[blockIdx.x] * blockDim.x + threadIdx.x];
}
