// libcu++ has no public <algorithm> in the releases that the gem supports, so these are written out.
#pragma once
#include <cuda_graph/utility.h>

#if __cplusplus >= 201402L
#define CUDA_GRAPH_ALGORITHM __device__ constexpr
#else
#define CUDA_GRAPH_ALGORITHM __device__ inline
#endif

namespace std {
struct __less {
  template <class A, class B> __device__ constexpr bool operator()(const A& a, const B& b) const { return a < b; }
};

template <class T, class Less> __device__ constexpr const T& min(const T& a, const T& b, Less less) {
  return less(b, a) ? b : a;
}

template <class T, class Less> __device__ constexpr const T& max(const T& a, const T& b, Less less) {
  return less(a, b) ? b : a;
}

template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }

template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }

template <class T, class Less = __less>
__device__ constexpr const T& clamp(const T& value, const T& low, const T& high, Less less = {}) {
  return less(value, low) ? low : less(high, value) ? high : value;
}

template <class T> CUDA_GRAPH_ALGORITHM pair<const T&, const T&> minmax(const T& a, const T& b) {
  return b < a ? pair<const T&, const T&>(b, a) : pair<const T&, const T&>(a, b);
}

template <class It, class Less = __less> CUDA_GRAPH_ALGORITHM It min_element(It first, It last, Less less = {}) {
  It best = first;
  for (; first != last; ++first) if (less(*first, *best)) best = first;
  return best;
}

template <class It, class Less = __less> CUDA_GRAPH_ALGORITHM It max_element(It first, It last, Less less = {}) {
  It best = first;
  for (; first != last; ++first) if (less(*best, *first)) best = first;
  return best;
}

template <class T, class Less = __less> CUDA_GRAPH_ALGORITHM T min(initializer_list<T> values, Less less = {}) {
  return *std::min_element(values.begin(), values.end(), less);
}

template <class T, class Less = __less> CUDA_GRAPH_ALGORITHM T max(initializer_list<T> values, Less less = {}) {
  return *std::max_element(values.begin(), values.end(), less);
}

template <class It, class Test> CUDA_GRAPH_ALGORITHM It find_if(It first, It last, Test test) {
  while (first != last && !test(*first)) ++first;
  return first;
}

template <class It, class T> CUDA_GRAPH_ALGORITHM It find(It first, It last, const T& value) {
  while (first != last && !(*first == value)) ++first;
  return first;
}

template <class It, class Test> CUDA_GRAPH_ALGORITHM bool all_of(It first, It last, Test test) {
  while (first != last && test(*first)) ++first;
  return first == last;
}

template <class It, class Test> CUDA_GRAPH_ALGORITHM bool any_of(It first, It last, Test test) {
  return std::find_if(first, last, test) != last;
}

template <class It, class Test> CUDA_GRAPH_ALGORITHM bool none_of(It first, It last, Test test) {
  return std::find_if(first, last, test) == last;
}

template <class It, class Test> CUDA_GRAPH_ALGORITHM ptrdiff_t count_if(It first, It last, Test test) {
  ptrdiff_t found = 0;
  for (; first != last; ++first) if (test(*first)) ++found;
  return found;
}

template <class It, class T> CUDA_GRAPH_ALGORITHM ptrdiff_t count(It first, It last, const T& value) {
  ptrdiff_t found = 0;
  for (; first != last; ++first) if (*first == value) ++found;
  return found;
}

template <class It, class Other> CUDA_GRAPH_ALGORITHM bool equal(It first, It last, Other other) {
  for (; first != last; ++first, ++other) if (!(*first == *other)) return false;
  return true;
}

template <class It, class Action> CUDA_GRAPH_ALGORITHM Action for_each(It first, It last, Action action) {
  for (; first != last; ++first) action(*first);
  return action;
}

template <class It, class Out, class Map> CUDA_GRAPH_ALGORITHM Out transform(It first, It last, Out out, Map map) {
  for (; first != last; ++first, ++out) *out = map(*first);
  return out;
}

template <class It, class Out> CUDA_GRAPH_ALGORITHM Out copy(It first, It last, Out out) {
  for (; first != last; ++first, ++out) *out = *first;
  return out;
}

template <class It, class Size, class Out> CUDA_GRAPH_ALGORITHM Out copy_n(It first, Size size, Out out) {
  for (; size > 0; --size, ++first, ++out) *out = *first;
  return out;
}

template <class It, class T> CUDA_GRAPH_ALGORITHM void fill(It first, It last, const T& value) {
  for (; first != last; ++first) *first = value;
}

template <class It, class Size, class T> CUDA_GRAPH_ALGORITHM It fill_n(It first, Size size, const T& value) {
  for (; size > 0; --size, ++first) *first = value;
  return first;
}

template <class It> CUDA_GRAPH_ALGORITHM void reverse(It first, It last) {
  for (; first != last && first != --last; ++first) swap(*first, *last);
}

template <class It, class T, class Less = __less>
CUDA_GRAPH_ALGORITHM It lower_bound(It first, It last, const T& value, Less less = {}) {
  while (first != last) {
    It middle = first + (last - first) / 2;
    if (less(*middle, value)) first = middle + 1; else last = middle;
  }
  return first;
}

template <class It, class T, class Less = __less>
CUDA_GRAPH_ALGORITHM It upper_bound(It first, It last, const T& value, Less less = {}) {
  while (first != last) {
    It middle = first + (last - first) / 2;
    if (less(value, *middle)) last = middle; else first = middle + 1;
  }
  return first;
}

template <class It, class T, class Less = __less>
CUDA_GRAPH_ALGORITHM bool binary_search(It first, It last, const T& value, Less less = {}) {
  first = std::lower_bound(first, last, value, less);
  return first != last && !less(value, *first);
}
}

#undef CUDA_GRAPH_ALGORITHM
