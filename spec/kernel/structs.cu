#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class... T> __device__ void put(double* out, T... values) {
  const double all[] = {double(values)...};
  for (int i = 0; i < sizeof...(T); i++) out[i] = all[i];
}

namespace geometry {
struct Range { short first; long long last; };
enum class Mode : signed char { Back = -1, Still, Forward };
}

typedef struct {
  bool is_on;
  geometry::Range ranges[2];
  float matrix[2][3];
  geometry::Mode mode;
  __half half;
  __nv_bfloat16 brain;
  int2 corner;
} Scene;

extern "C" __global__ void scene(double* out, Scene s) {
  put(out, s.is_on, s.ranges[0].first, s.ranges[1].last, s.matrix[0][1], s.matrix[1][2], int(s.mode),
      __half2float(s.half), __bfloat162float(s.brain), s.corner.y);
}

// `id` is hidden, `tag` is ambiguous, and `own` lies in the tail padding of `Right`.
struct Left { int id; char tag; char left; };
class Right { public: int right; char tag; __device__ int secret() const { return kept; } private: char kept; };
struct Both : Left, Right { char own; int id; };
static __global__ void both(double* out, Both b) {
  put(out, b.id, b.Left::id, b.Left::tag, b.Right::tag, b.left, b.right, b.secret(), b.own);
}

struct Tagged { int tag; union { int whole; float real; int* pointer; }; };
struct Flags { unsigned low : 3; int : 2; int small : 4; bool bit : 1; unsigned long long wide : 64; };
struct __attribute__((packed)) Tight { unsigned few : 3; unsigned char byte : 8; unsigned word : 32; };
struct Virtual { int a; __device__ virtual int get() { return a; } };
namespace {
__global__ void tagged(double* out, Tagged t) { put(out, t.tag, t.tag ? t.real : t.whole); }
}
__global__ void flags(double* out, Flags f) { put(out, f.low, f.small, f.bit, f.wide); }
__global__ void tight(double* out, Tight t) { put(out, t.few, t.byte, t.word); }
__global__ void dynamic(Virtual) {}

template <class T, int N> struct Row { T cells[N]; };
template <class T, int N> __global__ void row(double* out, Row<T, N> r) { put(out, r.cells[0], r.cells[N - 1]); }

__global__ void vectors(double* out, float3 a, const __grid_constant__ uchar4 b, dim3 c, __half2 d) {
  put(out, a.x, a.z, b.w, c.y, __high2float(d));
}

struct Source { const int* from; int offset; };
struct Job { char padding; int* to; Source sources[2]; int factor; float4* unused; };
__global__ void combine(Job job) {
  int i = threadIdx.x;
  job.to[i] = job.sources[0].from[i] * job.factor + job.sources[0].offset;
  if (job.sources[1].from) job.to[i] += job.sources[1].from[i];
}

struct Loop { int* left; cudaGraphConditionalHandle handle; };
__global__ void count_down(Loop loop) { cudaGraphSetConditional(loop.handle, --*loop.left > 0); }
