#pragma once
#include <cuda/std/type_traits>
#include <cuda_graph/stddef.h>

namespace std {
using cuda::std::integral_constant; using cuda::std::true_type; using cuda::std::false_type; using cuda::std::is_same;
using cuda::std::is_void; using cuda::std::is_integral; using cuda::std::is_floating_point;
using cuda::std::is_arithmetic; using cuda::std::is_signed; using cuda::std::is_unsigned; using cuda::std::is_array;
using cuda::std::is_enum; using cuda::std::is_class; using cuda::std::is_union; using cuda::std::is_function;
using cuda::std::is_pointer; using cuda::std::is_reference; using cuda::std::is_lvalue_reference;
using cuda::std::is_rvalue_reference; using cuda::std::is_const; using cuda::std::is_volatile;
using cuda::std::is_scalar; using cuda::std::is_fundamental; using cuda::std::is_object; using cuda::std::is_empty;
using cuda::std::is_standard_layout; using cuda::std::is_trivial; using cuda::std::is_trivially_copyable;
using cuda::std::is_base_of; using cuda::std::is_convertible; using cuda::std::is_constructible;
using cuda::std::is_default_constructible; using cuda::std::is_copy_constructible;
using cuda::std::is_move_constructible; using cuda::std::is_assignable; using cuda::std::is_destructible;
using cuda::std::is_trivially_destructible; using cuda::std::alignment_of; using cuda::std::rank;
using cuda::std::extent; using cuda::std::conditional; using cuda::std::enable_if; using cuda::std::decay;
using cuda::std::common_type; using cuda::std::underlying_type; using cuda::std::make_signed;
using cuda::std::make_unsigned; using cuda::std::add_const; using cuda::std::add_cv; using cuda::std::add_pointer;
using cuda::std::add_lvalue_reference; using cuda::std::add_rvalue_reference; using cuda::std::remove_const;
using cuda::std::remove_volatile; using cuda::std::remove_cv; using cuda::std::remove_reference;
using cuda::std::remove_pointer; using cuda::std::remove_extent; using cuda::std::remove_all_extents;
using cuda::std::aligned_storage;

#if __cplusplus >= 201402L
using cuda::std::conditional_t; using cuda::std::enable_if_t; using cuda::std::decay_t; using cuda::std::common_type_t;
using cuda::std::underlying_type_t; using cuda::std::make_signed_t; using cuda::std::make_unsigned_t;
using cuda::std::add_const_t; using cuda::std::add_cv_t; using cuda::std::add_pointer_t;
using cuda::std::add_lvalue_reference_t; using cuda::std::add_rvalue_reference_t; using cuda::std::remove_const_t;
using cuda::std::remove_volatile_t; using cuda::std::remove_cv_t; using cuda::std::remove_reference_t;
using cuda::std::remove_pointer_t; using cuda::std::remove_extent_t; using cuda::std::remove_all_extents_t;
using cuda::std::aligned_storage_t;
#endif

#if __cplusplus >= 201703L
using cuda::std::bool_constant; using cuda::std::void_t; using cuda::std::conjunction; using cuda::std::conjunction_v;
using cuda::std::disjunction; using cuda::std::disjunction_v; using cuda::std::negation; using cuda::std::negation_v;
using cuda::std::invoke_result; using cuda::std::invoke_result_t; using cuda::std::is_invocable;
using cuda::std::is_invocable_v; using cuda::std::is_same_v; using cuda::std::is_void_v; using cuda::std::is_integral_v;
using cuda::std::is_floating_point_v; using cuda::std::is_arithmetic_v; using cuda::std::is_signed_v;
using cuda::std::is_unsigned_v; using cuda::std::is_array_v; using cuda::std::is_enum_v; using cuda::std::is_class_v;
using cuda::std::is_union_v; using cuda::std::is_function_v; using cuda::std::is_pointer_v;
using cuda::std::is_reference_v; using cuda::std::is_lvalue_reference_v; using cuda::std::is_rvalue_reference_v;
using cuda::std::is_const_v; using cuda::std::is_volatile_v; using cuda::std::is_scalar_v;
using cuda::std::is_fundamental_v; using cuda::std::is_object_v; using cuda::std::is_empty_v;
using cuda::std::is_standard_layout_v; using cuda::std::is_trivial_v; using cuda::std::is_trivially_copyable_v;
using cuda::std::is_base_of_v; using cuda::std::is_convertible_v; using cuda::std::is_constructible_v;
using cuda::std::is_default_constructible_v; using cuda::std::is_copy_constructible_v;
using cuda::std::is_move_constructible_v; using cuda::std::is_assignable_v; using cuda::std::is_destructible_v;
using cuda::std::is_trivially_destructible_v; using cuda::std::alignment_of_v; using cuda::std::rank_v;
using cuda::std::extent_v;
#endif

#if __cplusplus >= 202002L
using cuda::std::remove_cvref; using cuda::std::remove_cvref_t; using cuda::std::type_identity;
using cuda::std::type_identity_t;
#endif
}
