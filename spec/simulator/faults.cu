// Kernels that each have one fault. A comment names the line that the fault must be reported at.
// Most go wrong in one thread only, so that the report has to find it.

__device__ bool is_culprit() { return blockIdx.x == 2 && threadIdx.x == 37; }

__constant__ int table[4] = {1, 2, 3, 4};

__global__ void write_at(int* data, int index) {
  if (is_culprit()) data[index] = 1;  // write_at
}

__global__ void read_at(const int* data, int index, int* result) {
  if (is_culprit()) *result = data[index];  // read_at
}

__global__ void add_at(int* data, int index) {
  if (is_culprit()) atomicAdd(data + index, 1);  // add_at
}

__global__ void read_constant(int index, int* result) {
  if (is_culprit()) *result = table[index];  // read_constant
}

__global__ void write_shared(int index, int* result) {
  __shared__ int tile[64];
  tile[is_culprit() ? index : threadIdx.x] = 1;  // write_shared
  __syncthreads();
  atomicAdd(result, tile[63 - threadIdx.x]);
}

__global__ void write_dynamic_shared(int index) {
  extern __shared__ int arena[];
  if (is_culprit()) arena[index] = 1;  // write_dynamic_shared
}

__global__ void write_local(int index, int* result) {
  volatile int own[8] = {};
  if (is_culprit()) own[index] = 1;  // write_local
  atomicAdd(result, own[threadIdx.x % 8]);
}

__global__ void read_vector(const int* data, int index, int4* result) {
  if (is_culprit()) *result = *reinterpret_cast<const int4*>(data + index);  // read_vector
}

__global__ void follow_pointer(int* const* pointer) {
  if (is_culprit()) **pointer = 1;  // follow_pointer
}

__global__ void use_after_free(int* result) {
  if (!is_culprit()) return;
  volatile int* item = static_cast<int*>(malloc(sizeof(int)));
  free(const_cast<int*>(item));
  *result = *item;  // use_after_free
}

__global__ void wait_for_too_many() {
  if (blockIdx.x == 2 && threadIdx.x >= 32) asm volatile("bar.sync 1, 64;");  // wait_for_too_many
}

__global__ void skip_a_shuffle(int* result) {
  int value = threadIdx.x;
  if (is_culprit()) value = __shfl_sync(0xffffffff, value, 0);  // skip_a_shuffle
  __syncthreads();
  atomicAdd(result, value);
}

__global__ void forget_a_barrier(int* result) {
  __shared__ int cell;
  if (threadIdx.x == 3) cell = blockIdx.x;  // the racing write
  if (blockIdx.x != 2) __syncthreads();
  if (threadIdx.x == 37) result[blockIdx.x] = cell;  // forget_a_barrier
}

__global__ void fail_an_assertion(int limit) {
  if (is_culprit()) assert(threadIdx.x < limit);  // fail_an_assertion
}

__global__ void give_up() {
  if (is_culprit()) __trap();  // give_up
}

__device__ __noinline__ int descend(int depth) { return depth ? descend(depth - 1) * depth + 1 : 0; }  // recurse

__global__ void recurse(int depth, int* result) {
  if (is_culprit()) *result = descend(depth);
}

__global__ void spin(const volatile int* flag) {
  if (is_culprit()) while (*flag == 0) {}  // spin
}

__global__ void texture_width(bool is_reached, int* data) {
  if (is_reached) asm volatile("txq.width.b32 %0, [%1];" : "=r"(data[threadIdx.x]) : "l"(data));  // texture_width
}

__global__ void report(double value) {
  printf("thread %d of %u: %5.2f %s %c %#x %lld%%\n", threadIdx.x, blockDim.x, value, "text", 'a' + threadIdx.x, 255, -1ll << 40);
}

__global__ void report_and_give_up() {
  printf("last words\n");
  __trap();
}
