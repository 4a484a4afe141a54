// The functions are built in, for float and for double.
#pragma once

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define HUGE_VALF __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000LL)
#define MAXFLOAT 3.40282346638528859812e+38F

#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

// Integers, and arguments of two types, count as double. An overload that is built in wins where it fits exactly.
template <class _T, bool = __is_class(_T)> struct __cuda_graph_real {};
template <class _T> struct __cuda_graph_real<_T, false> { using type = double; };
#define CUDA_GRAPH_UNARY(name) \
  template <class _T, class _Real = typename __cuda_graph_real<_T>::type> \
  __device__ auto name(_T x) -> decltype(name(_Real())) { return name(_Real(x)); }
#define CUDA_GRAPH_BINARY(name) \
  template <class _A, class _B, class _X = typename __cuda_graph_real<_A>::type, \
            class _Y = typename __cuda_graph_real<_B>::type> \
  __device__ double name(_A a, _B b) { return name(_X(a), _Y(b)); }

CUDA_GRAPH_UNARY(acos) CUDA_GRAPH_UNARY(acosh) CUDA_GRAPH_UNARY(asin) CUDA_GRAPH_UNARY(asinh) CUDA_GRAPH_UNARY(atan)
CUDA_GRAPH_UNARY(atanh) CUDA_GRAPH_UNARY(cbrt) CUDA_GRAPH_UNARY(ceil) CUDA_GRAPH_UNARY(cos) CUDA_GRAPH_UNARY(cosh)
CUDA_GRAPH_UNARY(erf) CUDA_GRAPH_UNARY(erfc) CUDA_GRAPH_UNARY(exp) CUDA_GRAPH_UNARY(exp2) CUDA_GRAPH_UNARY(expm1)
CUDA_GRAPH_UNARY(fabs) CUDA_GRAPH_UNARY(floor) CUDA_GRAPH_UNARY(ilogb) CUDA_GRAPH_UNARY(lgamma) CUDA_GRAPH_UNARY(llrint)
CUDA_GRAPH_UNARY(llround) CUDA_GRAPH_UNARY(log) CUDA_GRAPH_UNARY(log10) CUDA_GRAPH_UNARY(log1p) CUDA_GRAPH_UNARY(log2)
CUDA_GRAPH_UNARY(logb) CUDA_GRAPH_UNARY(lrint) CUDA_GRAPH_UNARY(lround) CUDA_GRAPH_UNARY(nearbyint)
CUDA_GRAPH_UNARY(rint) CUDA_GRAPH_UNARY(round) CUDA_GRAPH_UNARY(sin) CUDA_GRAPH_UNARY(sinh) CUDA_GRAPH_UNARY(sqrt)
CUDA_GRAPH_UNARY(tan) CUDA_GRAPH_UNARY(tanh) CUDA_GRAPH_UNARY(tgamma) CUDA_GRAPH_UNARY(trunc) CUDA_GRAPH_UNARY(isfinite)
CUDA_GRAPH_UNARY(isinf) CUDA_GRAPH_UNARY(isnan) CUDA_GRAPH_UNARY(signbit)
CUDA_GRAPH_BINARY(atan2) CUDA_GRAPH_BINARY(copysign) CUDA_GRAPH_BINARY(fdim) CUDA_GRAPH_BINARY(fmax)
CUDA_GRAPH_BINARY(fmin) CUDA_GRAPH_BINARY(fmod) CUDA_GRAPH_BINARY(hypot) CUDA_GRAPH_BINARY(nextafter)
CUDA_GRAPH_BINARY(pow) CUDA_GRAPH_BINARY(remainder)

template <class _A, class _B, class _C, class = typename __cuda_graph_real<_A>::type,
          class = typename __cuda_graph_real<_B>::type, class = typename __cuda_graph_real<_C>::type>
__device__ double fma(_A a, _B b, _C c) { return fma(double(a), double(b), double(c)); }

#undef CUDA_GRAPH_UNARY
#undef CUDA_GRAPH_BINARY

namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
using ::acos; using ::acosf; using ::acosh; using ::acoshf; using ::asin; using ::asinf; using ::asinh; using ::asinhf;
using ::atan; using ::atanf; using ::atan2; using ::atan2f; using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf;
using ::ceil; using ::ceilf; using ::copysign; using ::copysignf; using ::cos; using ::cosf; using ::cosh;
using ::coshf; using ::erf; using ::erff; using ::erfc; using ::erfcf; using ::exp; using ::expf; using ::exp2;
using ::exp2f; using ::expm1; using ::expm1f; using ::fabs; using ::fabsf; using ::fdim; using ::fdimf; using ::floor;
using ::floorf; using ::fma; using ::fmaf; using ::fmax; using ::fmaxf; using ::fmin; using ::fminf; using ::fmod;
using ::fmodf; using ::frexp; using ::frexpf; using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf;
using ::ldexp; using ::ldexpf; using ::lgamma; using ::lgammaf; using ::llrint; using ::llrintf; using ::llround;
using ::llroundf; using ::log; using ::logf; using ::log10; using ::log10f; using ::log1p; using ::log1pf; using ::log2;
using ::log2f; using ::logb; using ::logbf; using ::lrint; using ::lrintf; using ::lround; using ::lroundf;
using ::modf; using ::modff; using ::nan; using ::nanf; using ::nearbyint; using ::nearbyintf; using ::nextafter;
using ::nextafterf; using ::pow; using ::powf; using ::remainder; using ::remainderf; using ::remquo; using ::remquof;
using ::rint; using ::rintf; using ::round; using ::roundf; using ::scalbln; using ::scalblnf; using ::scalbn;
using ::scalbnf; using ::sin; using ::sinf; using ::sinh; using ::sinhf; using ::sqrt; using ::sqrtf; using ::tan;
using ::tanf; using ::tanh; using ::tanhf; using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf;
}
