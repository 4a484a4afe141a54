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
  template <class _A, class _B> __device__ constexpr bool operator()(const _A& a, const _B& b) const { return a < b; }
};

template <class _T, class _Less> __device__ constexpr const _T& min(const _T& a, const _T& b, _Less less) {
  return less(b, a) ? b : a;
}

template <class _T, class _Less> __device__ constexpr const _T& max(const _T& a, const _T& b, _Less less) {
  return less(a, b) ? b : a;
}

template <class _T> __device__ constexpr const _T& min(const _T& a, const _T& b) { return b < a ? b : a; }

template <class _T> __device__ constexpr const _T& max(const _T& a, const _T& b) { return a < b ? b : a; }

template <class _T, class _Less = __less>
__device__ constexpr const _T& clamp(const _T& value, const _T& low, const _T& high, _Less less = {}) {
  return less(value, low) ? low : less(high, value) ? high : value;
}

template <class _T> CUDA_GRAPH_ALGORITHM pair<const _T&, const _T&> minmax(const _T& a, const _T& b) {
  return b < a ? pair<const _T&, const _T&>(b, a) : pair<const _T&, const _T&>(a, b);
}

template <class _It, class _Less = __less> CUDA_GRAPH_ALGORITHM _It min_element(_It first, _It last, _Less less = {}) {
  _It best = first;
  for (; first != last; ++first) if (less(*first, *best)) best = first;
  return best;
}

template <class _It, class _Less = __less> CUDA_GRAPH_ALGORITHM _It max_element(_It first, _It last, _Less less = {}) {
  _It best = first;
  for (; first != last; ++first) if (less(*best, *first)) best = first;
  return best;
}

template <class _T, class _Less = __less> CUDA_GRAPH_ALGORITHM _T min(initializer_list<_T> values, _Less less = {}) {
  return *std::min_element(values.begin(), values.end(), less);
}

template <class _T, class _Less = __less> CUDA_GRAPH_ALGORITHM _T max(initializer_list<_T> values, _Less less = {}) {
  return *std::max_element(values.begin(), values.end(), less);
}

template <class _It, class _Test> CUDA_GRAPH_ALGORITHM _It find_if(_It first, _It last, _Test test) {
  while (first != last && !test(*first)) ++first;
  return first;
}

template <class _It, class _T> CUDA_GRAPH_ALGORITHM _It find(_It first, _It last, const _T& value) {
  while (first != last && !(*first == value)) ++first;
  return first;
}

template <class _It, class _Test> CUDA_GRAPH_ALGORITHM bool all_of(_It first, _It last, _Test test) {
  while (first != last && test(*first)) ++first;
  return first == last;
}

template <class _It, class _Test> CUDA_GRAPH_ALGORITHM bool any_of(_It first, _It last, _Test test) {
  return std::find_if(first, last, test) != last;
}

template <class _It, class _Test> CUDA_GRAPH_ALGORITHM bool none_of(_It first, _It last, _Test test) {
  return std::find_if(first, last, test) == last;
}

template <class _It, class _Test> CUDA_GRAPH_ALGORITHM ptrdiff_t count_if(_It first, _It last, _Test test) {
  ptrdiff_t found = 0;
  for (; first != last; ++first) if (test(*first)) ++found;
  return found;
}

template <class _It, class _T> CUDA_GRAPH_ALGORITHM ptrdiff_t count(_It first, _It last, const _T& value) {
  ptrdiff_t found = 0;
  for (; first != last; ++first) if (*first == value) ++found;
  return found;
}

template <class _It, class _Other> CUDA_GRAPH_ALGORITHM bool equal(_It first, _It last, _Other other) {
  for (; first != last; ++first, ++other) if (!(*first == *other)) return false;
  return true;
}

template <class _It, class _Action> CUDA_GRAPH_ALGORITHM _Action for_each(_It first, _It last, _Action action) {
  for (; first != last; ++first) action(*first);
  return action;
}

template <class _It, class _Out, class _Map>
CUDA_GRAPH_ALGORITHM _Out transform(_It first, _It last, _Out out, _Map map) {
  for (; first != last; ++first, ++out) *out = map(*first);
  return out;
}

template <class _It, class _Out> CUDA_GRAPH_ALGORITHM _Out copy(_It first, _It last, _Out out) {
  for (; first != last; ++first, ++out) *out = *first;
  return out;
}

template <class _It, class _Size, class _Out> CUDA_GRAPH_ALGORITHM _Out copy_n(_It first, _Size remaining, _Out out) {
  for (; remaining > 0; --remaining, ++first, ++out) *out = *first;
  return out;
}

template <class _It, class _T> CUDA_GRAPH_ALGORITHM void fill(_It first, _It last, const _T& value) {
  for (; first != last; ++first) *first = value;
}

template <class _It, class _Size, class _T>
CUDA_GRAPH_ALGORITHM _It fill_n(_It first, _Size remaining, const _T& value) {
  for (; remaining > 0; --remaining, ++first) *first = value;
  return first;
}

template <class _It> CUDA_GRAPH_ALGORITHM void reverse(_It first, _It last) {
  for (; first != last && first != --last; ++first) swap(*first, *last);
}

template <class _It, class _T, class _Less = __less>
CUDA_GRAPH_ALGORITHM _It lower_bound(_It first, _It last, const _T& value, _Less less = {}) {
  while (first != last) {
    _It middle = first + (last - first) / 2;
    if (less(*middle, value)) first = middle + 1; else last = middle;
  }
  return first;
}

template <class _It, class _T, class _Less = __less>
CUDA_GRAPH_ALGORITHM _It upper_bound(_It first, _It last, const _T& value, _Less less = {}) {
  while (first != last) {
    _It middle = first + (last - first) / 2;
    if (less(value, *middle)) last = middle; else first = middle + 1;
  }
  return first;
}

template <class _It, class _T, class _Less = __less>
CUDA_GRAPH_ALGORITHM bool binary_search(_It first, _It last, const _T& value, _Less less = {}) {
  first = std::lower_bound(first, last, value, less);
  return first != last && !less(value, *first);
}
}

#undef CUDA_GRAPH_ALGORITHM
