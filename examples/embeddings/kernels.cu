// Tables are row-major. `length` counts the text's tokens; the rest of its bucket is padding.

__device__ float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__device__ float warp_max(float value) {
  for (int step = 16; step; step /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

// One thread for each element. Every token is of the first type.
__global__ void embed(int n, int width, const int* ids, const float* words, const float* positions, const float* types,
                      float* x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = words[ids[i / width] * width + i % width] + types[i % width] + positions[i];
}

// One warp for each row.
__global__ void layer_norm(int width, float epsilon, const float* scale, const float* shift, float* x) {
  float* row = x + blockIdx.x * width;
  float sum = 0, squares = 0;
  for (int j = threadIdx.x; j < width; j += 32) sum += row[j];
  float mean = warp_sum(sum) / width;
  for (int j = threadIdx.x; j < width; j += 32) squares += (row[j] - mean) * (row[j] - mean);
  float inverse = 1 / sqrtf(warp_sum(squares) / width + epsilon);
  for (int j = threadIdx.x; j < width; j += 32) row[j] = (row[j] - mean) * inverse * scale[j] + shift[j];
}

// One warp for each row. Padding gets no attention.
__global__ void softmax(int tokens, const int* length, float* scores) {
  float* row = scores + blockIdx.x * tokens;
  int n = *length;
  float top = -INFINITY, sum = 0;
  for (int j = threadIdx.x; j < n; j += 32) top = fmaxf(top, row[j]);
  top = warp_max(top);
  for (int j = threadIdx.x; j < n; j += 32) sum += row[j] = expf(row[j] - top);
  sum = warp_sum(sum);
  for (int j = threadIdx.x; j < tokens; j += 32) row[j] = j < n ? row[j] / sum : 0;
}

// One thread for each element.
__global__ void gelu(int n, float* x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 0.5f * (1 + erff(x[i] * 0.70710678f));
}

// One thread for each column. The sum points the same way as the mean.
__global__ void sum_rows(int width, const int* length, const float* x, float* vector) {
  int j = blockIdx.x * blockDim.x + threadIdx.x;
  if (j >= width) return;

  float sum = 0;
  for (int i = 0; i < *length; i++) sum += x[i * width + j];
  vector[j] = sum;
}

// One warp.
__global__ void to_unit_length(int width, float* vector) {
  float squares = 0;
  for (int j = threadIdx.x; j < width; j += 32) squares += vector[j] * vector[j];
  float norm = fmaxf(sqrtf(warp_sum(squares)), 1e-12f);
  for (int j = threadIdx.x; j < width; j += 32) vector[j] /= norm;
}
