// Tables are row-major. Activations and deltas have a row for each sample. Weights have a row for each unit:
// one weight for each of the layer's inputs, then a bias.

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// One thread for each output.
__global__ void forward(int samples, int width, int units, bool squash, const float* inputs, const float* weights,
                        float* outputs) {
  int i = thread_index();
  if (i >= samples * units) return;

  const float* input = inputs + i / units * width;
  const float* unit = weights + i % units * (width + 1);
  float sum = unit[width];
  for (int k = 0; k < width; k++) sum += unit[k] * input[k];
  outputs[i] = squash ? tanhf(sum) : sum;
}

__global__ void subtract(int n, const float* targets, float* outputs) {
  int i = thread_index();
  if (i < n) outputs[i] -= targets[i];
}

// Carries the errors of the single output back through tanh. One thread for each hidden activation.
__global__ void backward(int samples, int units, const float* errors, const float* output_weights,
                         const float* hidden, float* deltas) {
  int i = thread_index();
  if (i < samples * units) deltas[i] = errors[i / units] * output_weights[i % units] * (1 - hidden[i] * hidden[i]);
}

// What these samples add to the gradient of weight i.
__device__ float gradient_sum(int i, int samples, int width, int units, const float* inputs, const float* deltas) {
  int unit = i / (width + 1), k = i % (width + 1);
  float sum = 0;
  for (int s = 0; s < samples; s++) sum += deltas[s * units + unit] * (k < width ? inputs[s * width + k] : 1);
  return sum;
}

// A step of gradient descent on the mean squared error. One thread for each weight.
__global__ void descend(int samples, int width, int units, float rate, const float* inputs, const float* deltas,
                        float* weights) {
  int i = thread_index();
  if (i >= units * (width + 1)) return;

  weights[i] -= rate * 2 * gradient_sum(i, samples, width, units, inputs, deltas) / samples;
}

// The same in two halves, so that the sums of several cards can be added between them.
__global__ void sum_gradient(int samples, int width, int units, const float* inputs, const float* deltas, float* sums) {
  int i = thread_index();
  if (i < units * (width + 1)) sums[i] = gradient_sum(i, samples, width, units, inputs, deltas);
}

__global__ void apply_gradient(int n, int samples, float rate, const float* sums, float* weights) {
  int i = thread_index();
  if (i < n) weights[i] -= rate * 2 * sums[i] / samples;
}

// Launch one thread, which is enough for so few samples.
__global__ void mean_square(int n, const float* errors, float* loss) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += errors[i] * errors[i];
  *loss = sum / n;
}
