__global__ void step(unsigned* x, unsigned salt) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = x[i] * 31u + salt;
}

__global__ void blend(unsigned* out, const unsigned* in, unsigned salt) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = out[i] * 31u + in[i] * 7u + salt;
}

// Each block reads what another wrote, through loads that the compiler marks read-only.
__global__ void rotate(unsigned* __restrict__ out, const unsigned* __restrict__ in, unsigned salt) {
  int n = gridDim.x * blockDim.x, i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[(i + n / 2 + 1) % n] * 33u + salt;
}

// The assembler is free to fuse either product of each difference.
__global__ void fusable(float* __restrict__ out, const float* __restrict__ in, float a) {
  int i = threadIdx.x, j = (i + 1) % blockDim.x;
  float p = in[i] * in[j];
  out[i] = sinf(out[i] * a - p) + (in[j] * in[j] - p) / (2.0f + p * p);
}

__global__ void gather(unsigned* out, const unsigned* in, const unsigned* indices) {
  out[threadIdx.x] = in[indices[threadIdx.x] % blockDim.x];
}

extern "C" __global__ void untyped(unsigned* out, const unsigned* in, size_t offset) { out[offset] += in[offset]; }

__global__ void through_table(unsigned** table) { table[0][threadIdx.x] += 1; }

struct Span { unsigned* data; };
__global__ void through_struct(Span span) { span.data[threadIdx.x] += 1; }

// Valid C: `from` points into view.source, and the same index is written in view.target.
struct View { const unsigned* source; unsigned* target; };
__global__ void mirror(View view, const unsigned* from) { view.target[from - view.source] = *from; }
__global__ void copy_view(View view) { view.target[threadIdx.x] = view.source[threadIdx.x]; }

__global__ void printing(const unsigned* x) {
  if (*x == 0xDEADBEEF) printf("found\n");
}

__global__ void raise_flag(volatile unsigned* flag) { *flag = 1; }

// Its PTX has the characters that mean something in an asm statement: %, $, braces and a bar.
__global__ void shuffled(unsigned* x, unsigned turns) {
  uint2 pair = reinterpret_cast<uint2*>(x)[threadIdx.x / 2];
  for (unsigned turn = 0; turn < turns; turn++) pair.x = 2 * pair.x + __shfl_xor_sync(0xF, pair.y, 2);
  __syncwarp(0xF);
  x[threadIdx.x] = pair.x;
}

// Only as read-only loads can these run ahead of the stores between them.
__global__ void strided(unsigned* __restrict__ out, const unsigned* __restrict__ in, unsigned n) {
  for (unsigned i = threadIdx.x; i < n; i += blockDim.x) out[i] = in[i] + 1;
}
