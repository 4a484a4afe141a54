// Counts the letters of a text, in a private histogram for each block.
#include <stdint.h>
#include <string.h>
#include "check.h"

#define BINS 26

__global__ void histogram(const uint8_t* text, int length, unsigned int* counts) {
  __shared__ unsigned int local[BINS];
  for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < length; i += blockDim.x * gridDim.x)
    if (text[i] >= 'a' && text[i] <= 'z') atomicAdd(&local[text[i] - 'a'], 1u);
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x) atomicAdd(&counts[bin], local[bin]);
}

int main() {
  const char* phrase = "many threads make light work";
  uint8_t* text = managed<uint8_t>(strlen(phrase));
  unsigned int* counts = managed<unsigned int>(BINS);
  memcpy(text, phrase, strlen(phrase));
  histogram<<<2, 32>>>(text, strlen(phrase), counts);
  CHECK(cudaDeviceSynchronize());
  for (int bin = 0; bin < BINS; bin++) printf("%c %u\n", 'a' + bin, counts[bin]);
}
