// Lanes: one number for each row of a tile, held in a few registers.
//
// Vector lanes run across rows, so a kernel reads like scalar code for a single row.
#pragma once

#include <cmath>
#include <limits>

#include "sizes.hpp"

namespace gaussbayes {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();

template <class T>
struct Lanes {
  Vec<T> v[kTileVectors];

  Lanes() = default;
  GB_INLINE Lanes(T value) {  // Implicit: a scalar stands for every row.
    GB_UNROLL
    for (auto& vector : v) vector = broadcast(value);
  }
  // Register by register: GCC copies a whole struct through memory, 16 bytes at a time.
  GB_INLINE Lanes(const Lanes& other) { *this = other; }
  GB_INLINE Lanes& operator=(const Lanes& other) {
    GB_UNROLL
    for (int i = 0; i < kTileVectors; ++i) v[i] = other.v[i];
    return *this;
  }

  T* rows() { return reinterpret_cast<T*>(v); }
  const T* rows() const { return reinterpret_cast<const T*>(v); }

  // Applies a function of vectors to each register of the arguments.
  template <class F, class... Arguments>
  GB_INLINE static Lanes map(F f, const Arguments&... arguments) {
    Lanes result;
    GB_UNROLL
    for (int i = 0; i < kTileVectors; ++i) result.v[i] = f(arguments.v[i]...);
    return result;
  }

#define GB_LANEWISE(name, expression)                                                 \
  GB_INLINE friend Lanes name(const Lanes& left, const Lanes& right) {                \
    return map([](Vec<T> a, Vec<T> b) GB_LAMBDA { return expression; }, left, right); \
  }
  GB_LANEWISE(operator+, a + b)
  GB_LANEWISE(operator-, a - b)
  GB_LANEWISE(operator*, a* b)
  GB_LANEWISE(operator/, a / b)
  GB_LANEWISE(min, a < b ? a : b)  // Gives `right` if either is NaN.
  GB_LANEWISE(max, a > b ? a : b)
#undef GB_LANEWISE

  GB_INLINE Lanes& operator+=(const Lanes& other) { return *this = *this + other; }

  // left < right ? yes : no
  GB_INLINE friend Lanes if_less(const Lanes& left, const Lanes& right, const Lanes& yes,
                                 const Lanes& no) {
    return map([](Vec<T> a, Vec<T> b, Vec<T> y, Vec<T> n) GB_LAMBDA { return a < b ? y : n; }, left,
               right, yes, no);
  }

  // left == right ? yes : no
  GB_INLINE friend Lanes if_equal(const Lanes& left, const Lanes& right, const Lanes& yes,
                                  const Lanes& no) {
    return map([](Vec<T> a, Vec<T> b, Vec<T> y, Vec<T> n) GB_LAMBDA { return a == b ? y : n; },
               left, right, yes, no);
  }

  GB_INLINE friend Lanes add_product(const Lanes& sum, const Lanes& left, const Lanes& right) {
    return map([](Vec<T> s, Vec<T> a, Vec<T> b)
                   GB_LAMBDA { return gaussbayes::add_product(s, a, b); },
               sum, left, right);
  }

  GB_INLINE friend Lanes abs(const Lanes& x) {
    return map([](Vec<T> a) GB_LAMBDA { return magnitude<T>(a); }, x);
  }

  GB_INLINE friend Lanes sqrt(Lanes x) {
    for (Index i = 0; i < kTileRows<T>; ++i) x.rows()[i] = std::sqrt(x.rows()[i]);
    return x;
  }

  // A bit for each row that is below its limit. For float32.
  GB_INLINE std::uint64_t rows_below(const Lanes& limits) const {
    std::uint64_t bits = 0;
    GB_UNROLL
    for (int i = 0; i < kTileVectors; ++i) {
#if GB_VECTOR_BYTES == 64 && defined(__AVX512F__)
      const std::uint64_t own = _mm512_cmp_ps_mask(v[i], limits.v[i], _CMP_LT_OQ);
#elif GB_VECTOR_BYTES == 32 && defined(__AVX__)
      const std::uint64_t own = _mm256_movemask_ps(bit_cast<__m256>(v[i] < limits.v[i]));
#else
      std::uint64_t own = 0;
      for (int lane = 0; lane < kWidth<T>; ++lane) own |= (v[i][lane] < limits.v[i][lane]) << lane;
#endif
      bits |= own << i * kWidth<T>;
    }
    return bits;
  }

  // Whether every row is below `limit`, which NaN is not.
  GB_INLINE bool all_below(T limit) const {
    auto below = v[0] < limit;
    GB_UNROLL
    for (int i = 1; i < kTileVectors; ++i) below &= v[i] < limit;
#if GB_VECTOR_BYTES == 64 && defined(__AVX512DQ__)
    return _mm512_movepi32_mask(bit_cast<__m512i>(below)) == 0xffff;
#elif GB_VECTOR_BYTES == 32 && defined(__AVX__)
    return _mm256_movemask_ps(bit_cast<__m256>(below)) == 0xff;
#else
    const auto words = bit_cast<Vec<std::int64_t>>(below);
    std::int64_t all = -1;
    GB_UNROLL
    for (int i = 0; i < kWidth<std::int64_t>; ++i) all &= words[i];
    return all == -1;
#endif
  }
};

}  // namespace gaussbayes
