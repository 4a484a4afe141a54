#pragma once
#include <cuda_graph/math.h>
#include <cuda_graph/type_traits.h>
#include <cuda/std/complex>

// libcu++ has just defined these two again, in some releases as calls that do not compile.
#undef INFINITY
#undef NAN
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)

// Of the functions that <cmath> has too, only the overloads for complex numbers are taken, since libcu++'s for real
// ones would be ambiguous with those that are built in. These take any type, so that libcu++'s own are the better
// match where argument-dependent lookup finds both.
#define CUDA_GRAPH_FOR_COMPLEX(name) \
  template <class _Z, class = __if_complex<_Z>> __device__ auto name(const _Z& z) -> decltype(cuda::std::name(z)) { \
    return cuda::std::name(z); \
  }

namespace std {
using cuda::std::complex; using cuda::std::real; using cuda::std::imag; using cuda::std::arg; using cuda::std::norm;
using cuda::std::conj; using cuda::std::proj; using cuda::std::polar;

template <class _T> struct __is_complex : false_type {};
template <class _T> struct __is_complex<complex<_T>> : true_type {};
template <class _A, class _B = _A>
using __if_complex = typename enable_if<__is_complex<_A>::value || __is_complex<_B>::value>::type;

CUDA_GRAPH_FOR_COMPLEX(abs) CUDA_GRAPH_FOR_COMPLEX(sqrt) CUDA_GRAPH_FOR_COMPLEX(exp) CUDA_GRAPH_FOR_COMPLEX(log)
CUDA_GRAPH_FOR_COMPLEX(log10) CUDA_GRAPH_FOR_COMPLEX(sin) CUDA_GRAPH_FOR_COMPLEX(cos) CUDA_GRAPH_FOR_COMPLEX(tan)
CUDA_GRAPH_FOR_COMPLEX(asin) CUDA_GRAPH_FOR_COMPLEX(acos) CUDA_GRAPH_FOR_COMPLEX(atan) CUDA_GRAPH_FOR_COMPLEX(sinh)
CUDA_GRAPH_FOR_COMPLEX(cosh) CUDA_GRAPH_FOR_COMPLEX(tanh) CUDA_GRAPH_FOR_COMPLEX(asinh) CUDA_GRAPH_FOR_COMPLEX(acosh)
CUDA_GRAPH_FOR_COMPLEX(atanh)

template <class _A, class _B, class = __if_complex<_A, _B>>
__device__ auto pow(const _A& base, const _B& exponent) -> decltype(cuda::std::pow(base, exponent)) {
  return cuda::std::pow(base, exponent);
}
}

#undef CUDA_GRAPH_FOR_COMPLEX
