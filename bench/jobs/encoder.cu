// A BERT encoder in plain kernels, one for each operation. cuBLAS does the matrix products.

#define NEG_INF __int_as_float(0xff800000)

__device__ __forceinline__ float warp_sum(float v) {
  for (int o = 16; o > 0; o >>= 1) v += __shfl_xor_sync(0xffffffff, v, o);
  return v;
}
__device__ __forceinline__ float warp_max(float v) {
  for (int o = 16; o > 0; o >>= 1) v = fmaxf(v, __shfl_xor_sync(0xffffffff, v, o));
  return v;
}
__device__ float block_sum(float v) {
  __shared__ float part[32];
  int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  v = warp_sum(v);
  __syncthreads();
  if (lane == 0) part[warp] = v;
  __syncthreads();
  return warp_sum(lane < (blockDim.x >> 5) ? part[lane] : 0.f);
}

// grid: tokens, block: hidden
__global__ void embed(float* __restrict__ x, const int* __restrict__ ids, const float* __restrict__ word,
                      const float* __restrict__ pos, const float* __restrict__ type) {
  int t = blockIdx.x, h = threadIdx.x, H = blockDim.x;
  x[t * H + h] = word[(size_t)ids[t] * H + h] + type[h] + pos[t * H + h];
}

// grid: tokens, block: hidden
__global__ void layer_norm(float* __restrict__ y, const float* __restrict__ x, const float* __restrict__ gamma,
                           const float* __restrict__ beta, float eps) {
  int h = threadIdx.x, H = blockDim.x, i = blockIdx.x * H + h;
  float d = x[i] - block_sum(x[i]) / H;
  y[i] = d * rsqrtf(block_sum(d * d) / H + eps) * gamma[h] + beta[h];
}

__global__ void add_bias(float* __restrict__ x, const float* __restrict__ bias, int n, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += bias[i % cols];
}

__global__ void add_residual(float* __restrict__ x, const float* __restrict__ r, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += r[i];
}

__global__ void gelu(float* __restrict__ x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = 0.5f * x[i] * (1.f + erff(x[i] * 0.70710678f));
}

// grid: (query, head), block: keys
__global__ void attention_scores(float* __restrict__ s, const float* __restrict__ q, const float* __restrict__ k,
                                 int H, int D, float scale) {
  int i = blockIdx.x, head = blockIdx.y, j = threadIdx.x, T = gridDim.x;
  const float4* a = reinterpret_cast<const float4*>(q + i * H + head * D);
  const float4* b = reinterpret_cast<const float4*>(k + j * H + head * D);
  float sum = 0.f;
  for (int d = 0; d < D / 4; d++) sum += a[d].x * b[d].x + a[d].y * b[d].y + a[d].z * b[d].z + a[d].w * b[d].w;
  s[(head * T + i) * T + j] = sum * scale;
}

// one warp for each row; keys from *length on are padding
__global__ void masked_softmax(float* __restrict__ s, const int* __restrict__ length, int T) {
  float* row = s + blockIdx.x * T;
  int n = *length;
  float top = NEG_INF, sum = 0.f;
  for (int j = threadIdx.x; j < n; j += 32) top = fmaxf(top, row[j]);
  top = warp_max(top);
  for (int j = threadIdx.x; j < n; j += 32) sum += expf(row[j] - top);
  sum = warp_sum(sum);
  for (int j = threadIdx.x; j < T; j += 32) row[j] = j < n ? expf(row[j] - top) / sum : 0.f;
}

// grid: tokens, block: hidden
__global__ void attention_context(float* __restrict__ out, const float* __restrict__ p, const float* __restrict__ v, int D) {
  int i = blockIdx.x, h = threadIdx.x, T = gridDim.x, H = blockDim.x;
  const float* row = p + ((h / D) * T + i) * T;
  float sum = 0.f;
  for (int j = 0; j < T; j++) sum += row[j] * v[j * H + h];
  out[i * H + h] = sum;
}

__global__ void mean_pool(float* __restrict__ out, const float* __restrict__ x, const int* __restrict__ length) {
  int h = threadIdx.x, n = *length;
  float sum = 0.f;
  for (int t = 0; t < n; t++) sum += x[t * blockDim.x + h];
  out[h] = sum / n;
}

__global__ void l2_normalize(float* x) {
  float v = x[threadIdx.x];
  x[threadIdx.x] = v / fmaxf(sqrtf(block_sum(v * v)), 1e-12f);
}

__global__ void random_fill(float* x, int n, unsigned seed, float centre, float spread) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned z = i * 0x9e3779b9u + seed * 0x85ebca6bu;
  z = (z ^ (z >> 16)) * 0x7feb352du;
  z = (z ^ (z >> 15)) * 0x846ca68bu;
  if (i < n) x[i] = centre + spread * (((z ^ (z >> 16)) >> 8) / 8388608.f - 1.f);
}
