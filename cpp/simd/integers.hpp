// Sums of products of 8-bit and 16-bit integers. Each lane is a word that holds four or two.
//
// VNNI multiplies and adds in one instruction. It is chosen at run time and written in assembly, so
// that it needs no module of its own. Each function also has a plain form, for any other CPU.
#pragma once

#include <atomic>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "cpu.hpp"
#include "simd.hpp"

#if GB_VECTOR_BYTES == 64 && defined(__AVX512BW__)
#define GB_INTEGERS "v"  // The registers that the instructions take.
#define GB_VNNI ""       // The prefix that picks their encoding.
#elif GB_VECTOR_BYTES == 32 && defined(__AVX2__)
#define GB_INTEGERS "x"
#if __has_include(<avxvnniintrin.h>)  // Older tools cannot assemble it.
#define GB_VNNI "%{vex%} "
#endif
#endif

// With intrinsics, GCC would regroup a kernel's sums and spill them. It would also keep them in
// memory if the operand were not a copy.
#define GB_FUSED(instruction)                                                                     \
  Words own = sum;                                                                                \
  asm(GB_VNNI instruction " %2, %1, %0" : "+" GB_INTEGERS(own) : GB_INTEGERS(a), GB_INTEGERS(b)); \
  sum = own
#define GB_MULTIPLY_ADD(multiply, add)                   \
  Words own = sum, products;                             \
  asm(multiply " %3, %2, %1; " add " %1, %0, %0"         \
      : "+" GB_INTEGERS(own), "=&" GB_INTEGERS(products) \
      : GB_INTEGERS(a), GB_INTEGERS(b));                 \
  sum = own

namespace gaussbayes {

using Word = std::uint32_t;  // Sums may wrap on their way.
using Words = Vec<Word>;
using Halves = Vec<std::uint16_t>;

// Whether these products are instructions, and so quicker than those of floats.
#if defined(GB_INTEGERS)
constexpr bool kMultipliesIntegers = true;
#else
constexpr bool kMultipliesIntegers = false;
#endif

// Turned off to reach the other kernels on a CPU that has VNNI.
inline std::atomic<bool> is_vnni_allowed{true};

inline bool uses_vnni() {
#if defined(GB_VNNI)
  static const bool is_present = has_vnni(kVectorBytes);
  return is_present && is_vnni_allowed.load(std::memory_order_relaxed);
#else
  return false;
#endif
}

// Calls f with `vnni` as a compile-time constant.
template <class F>
GB_INLINE void with_vnni([[maybe_unused]] bool vnni, F&& f) {
#if defined(GB_VNNI)
  if (vnni) return f(std::true_type{});
#endif
  f(std::false_type{});
}

// Adds to each word of `sum` the two products of the signed halves of a and b.
template <bool Vnni>
GB_INLINE void add_half_products(Words& sum, Words a, Words b) {
#if defined(GB_VNNI)
  if constexpr (Vnni) {
    GB_FUSED("vpdpwssd");
    return;
  }
#endif
#if defined(GB_INTEGERS)
  GB_MULTIPLY_ADD("vpmaddwd", "vpaddd");
#elif GB_VECTOR_BYTES == 16 && defined(__SSE2__)
  sum += Words(_mm_madd_epi16(__m128i(a), __m128i(b)));
  asm("" : "+x"(sum));
#elif GB_VECTOR_BYTES == 16 && defined(__aarch64__)
  const int32x4_t low = vmlal_s16(int32x4_t(sum), vmovn_s32(int32x4_t(a)), vmovn_s32(int32x4_t(b)));
  sum = Words(vmlal_s16(low, vshrn_n_s32(int32x4_t(a), 16), vshrn_n_s32(int32x4_t(b), 16)));
#else
  const auto high = [](Words x) GB_LAMBDA { return Words(Vec<std::int32_t>(x) >> 16); };
  sum += high(a << 16) * high(b << 16) + high(a) * high(b);
#endif
}

// Adds the products of the unsigned bytes of a and the signed bytes of b: with VNNI four to each
// word of `sum`, and otherwise two to each half. Those two have to fit a signed half together.
template <bool Vnni>
GB_INLINE void add_byte_products(Words& sum, Words a, Words b) {
#if defined(GB_VNNI)
  if constexpr (Vnni) {
    GB_FUSED("vpdpbusd");
    return;
  }
#endif
#if defined(GB_INTEGERS)
  GB_MULTIPLY_ADD("vpmaddubsw", "vpaddw");
#else
  const auto high = [](Halves x) GB_LAMBDA { return Halves(Vec<std::int16_t>(x) >> 8); };
  sum = Words(Halves(sum) + (Halves(a) & 0xff) * high(Halves(b) << 8) +
              (Halves(a) >> 8) * high(Halves(b)));
#endif
}

}  // namespace gaussbayes
