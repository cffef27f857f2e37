// Vector registers, as compiler vector types: one source for every instruction set.
#pragma once

#include <cstring>

#if defined(__AVX__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "common.hpp"

// The kernel checks set GB_VECTOR_BYTES to run one target's tile shapes on another's CPU.
#if !defined(GB_VECTOR_BYTES)
#if defined(__AVX512F__)
#define GB_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define GB_VECTOR_BYTES 32
#else
#define GB_VECTOR_BYTES 16
#endif
#endif

namespace gaussbayes {

constexpr int kVectorBytes = GB_VECTOR_BYTES;

#if GB_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T>
constexpr int kWidth = kVectorBytes / sizeof(T);

template <class T, int N = kWidth<T>>
using Vec = typename VectorOf<T, N>::type;

// Integers as wide as T: what comparisons give, and a view of T's bits.
template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;
template <class T>
using Bits = Vec<std::make_unsigned_t<IntegerLike<T>>>;

template <class V>
GB_INLINE V load(const void* source) {
  V value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class V>
GB_INLINE void store(void* target, V value) {
  std::memcpy(target, &value, sizeof value);
}

template <class To, class From>
GB_INLINE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

// Subtracting zero is exact for every value, so this compiles to a plain broadcast.
template <class T>
GB_INLINE Vec<T> broadcast(T value) {
  return value - Vec<T>{};
}

template <class T>
GB_INLINE Vec<T> magnitude(Vec<T> x) {
  return bit_cast<Vec<T>>(bit_cast<Bits<T>>(x) & ~bit_cast<Bits<T>>(broadcast(T(-0.0))));
}

// sum + a b, in sum's own register. Left to itself in a kernel that needs all 16 registers, GCC
// picks the variants of the instruction that overwrite a factor, and then moves and spills. Where
// `sum` is a product too, it may also fuse that one instead.
template <class V>
GB_INLINE V add_product(V sum, V a, V b) {
#if (defined(__AVX512VL__) || (GB_VECTOR_BYTES == 32 && defined(__FMA__))) && !defined(__clang__)
  if constexpr (sizeof(sum[0]) == sizeof(double)) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
  return sum;
#elif defined(__aarch64__) && !defined(__clang__)
  // GCC would multiply two broadcast numbers before it broadcasts them, and so round twice.
  if constexpr (std::is_same_v<V, Vec<double, 2>>) return vfmaq_f64(sum, a, b);
  if constexpr (std::is_same_v<V, Vec<float, 4>>) return vfmaq_f32(sum, a, b);
  return sum + a * b;
#else
#ifdef __clang__
  // Fuses this product. Where `sum` is a product too, Clang could otherwise pick either.
#pragma clang fp contract(on)
#endif
  return sum + a * b;
#endif
}

// A piece is 128 bits. Shuffles are cheap only within one, so transposes work piece by piece.
template <class T>
constexpr int kPiece = 16 / sizeof(T);
template <class T>
using Piece = Vec<T, kPiece<T>>;

// The vector whose i-th piece has the bits of piece(i), a Piece<float>.
template <class T, class F>
GB_INLINE Vec<T> join_pieces(F piece) {
#if GB_VECTOR_BYTES == 64 && defined(__AVX512F__)
  __m512 all = _mm512_maskz_broadcast_f32x4(0xffff, piece(0));
  all = _mm512_mask_broadcast_f32x4(all, 0x00f0, piece(1));
  all = _mm512_mask_broadcast_f32x4(all, 0x0f00, piece(2));
  return bit_cast<Vec<T>>(_mm512_mask_broadcast_f32x4(all, 0xf000, piece(3)));
#elif GB_VECTOR_BYTES == 32 && defined(__AVX__)
  return bit_cast<Vec<T>>(_mm256_insertf128_ps(_mm256_castps128_ps256(piece(0)), piece(1), 1));
#else
  Piece<float> pieces[kVectorBytes / 16];
  for (int i = 0; i < kVectorBytes / 16; ++i) pieces[i] = piece(i);
  return load<Vec<T>>(pieces);
#endif
}

// The vector whose i-th piece lies at source + i * stride (in bytes).
template <class T>
GB_INLINE Vec<T> gather_pieces(const char* source, Index stride) {
  return join_pieces<T>([&](int i) GB_LAMBDA { return load<Piece<float>>(source + i * stride); });
}

// Converts four numbers. GCC would widen them two at a time.
template <class To, class V>
GB_INLINE Vec<To, 4> convert_four(V numbers) {
#if defined(__AVX__)
  if constexpr (sizeof(To) == 8 && std::is_same_v<V, Piece<float>>) {
    return _mm256_cvtps_pd(numbers);
  } else if constexpr (sizeof(To) == 8 && std::is_same_v<V, Piece<std::int32_t>>) {
    return _mm256_cvtepi32_pd(bit_cast<__m128i>(numbers));
  }
#endif
#if defined(__SSE2__) && !defined(__AVX512DQ__)
  if constexpr (std::is_same_v<V, Vec<std::int64_t, 4>>) {
    // There is no instruction. Each half becomes the mantissa of a float64, and the sum rounds
    // once.
    using Words = Vec<std::uint64_t, 4>;
    const Words biased = Words(numbers) ^ (std::uint64_t{1} << 63);
    const auto high = Vec<double, 4>(biased >> 32 | 0x4530000000000000);
    const auto low = Vec<double, 4>((biased & 0xffffffff) | 0x4330000000000000);
    return high - (0x1p84 + 0x1p63 + 0x1p52) + low;
  }
#endif
  return __builtin_convertvector(numbers, Vec<To, 4>);
}

// A whole vector of float64, from float32 or 32-bit integers.
template <class S>
GB_INLINE Vec<double> load_widened(const S* source) {
  const auto narrow = load<Vec<S, kWidth<double>>>(source);
#if GB_VECTOR_BYTES == 64 && defined(__AVX512F__)
  if constexpr (std::is_same_v<S, float>) return _mm512_maskz_cvtps_pd(0xff, narrow);
  return _mm512_maskz_cvtepi32_pd(0xff, bit_cast<__m256i>(narrow));
#elif GB_VECTOR_BYTES == 32
  return convert_four<double>(narrow);
#else
  return __builtin_convertvector(narrow, Vec<double>);
#endif
}

template <class T, class V>
GB_INLINE Piece<T> piece_of(V vector, int piece) {
  Piece<T> result{};
  GB_UNROLL
  for (int i = 0; i < kPiece<T>; ++i) result[i] = vector[piece * kPiece<T> + i];
  return result;
}

namespace detail {

template <class T, int Half, class V, std::size_t... I>
GB_INLINE V interleave(V a, V b, std::index_sequence<I...>) {
  constexpr int P = kPiece<T>, W = sizeof...(I);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (I / P * P + Half * P / 2 + I % P / 2 + I % 2 * W)...);
#else
  using Order = Vec<IntegerLike<T>, W>;
  return __builtin_shuffle(a, b, Order{(I / P * P + Half * P / 2 + I % P / 2 + I % 2 * W)...});
#endif
}

}  // namespace detail

// Within each piece, alternates the elements of the lower (0) or upper (1) halves of a and b.
template <class T, int Half, class V>
GB_INLINE V interleave(V a, V b) {
  return detail::interleave<T, Half>(a, b, std::make_index_sequence<sizeof a / sizeof(T)>{});
}

// Transposes each of the square matrices that lie side by side in v, one per piece.
template <class T, class V>
GB_INLINE void transpose_pieces(V (&v)[kPiece<T>]) {
  constexpr int P = kPiece<T>;
  GB_UNROLL
  for (int round = 1; round < P; round *= 2) {
    V next[P];
    GB_UNROLL
    for (int i = 0; i < P / 2; ++i) {
      next[2 * i] = interleave<T, 0>(v[i], v[i + P / 2]);
      next[2 * i + 1] = interleave<T, 1>(v[i], v[i + P / 2]);
    }
    GB_UNROLL
    for (int i = 0; i < P; ++i) v[i] = next[i];
  }
}

}  // namespace gaussbayes
