// Which targets this CPU and its operating system can run.
#pragma once

#include <vector>

namespace gaussbayes {

#if defined(__x86_64__)
struct CpuidLeaf {
  unsigned eax, ebx, ecx, edx;
};

// Not from <cpuid.h>, whose macro __cpuid breaks the function of that name in MSVC's <intrin.h>.
inline CpuidLeaf read_cpuid(unsigned number, unsigned part = 0) {
  CpuidLeaf leaf;
  __asm__("cpuid"
          : "=a"(leaf.eax), "=b"(leaf.ebx), "=c"(leaf.ecx), "=d"(leaf.edx)
          : "a"(number), "c"(part));
  return leaf;
}

// Whether a CPU that runs vectors of this size has VNNI for them: AVX512-VNNI or AVX-VNNI.
inline bool has_vnni(int vector_bytes) {
  const CpuidLeaf features = read_cpuid(7);
  if (vector_bytes == 64) return features.ecx >> 11 & 1;
  return features.eax >= 1 && read_cpuid(7, 1).eax >> 4 & 1;
}
#endif

// From the narrowest to the widest. Only the baseline module's copy is safe on every CPU.
inline std::vector<const char*> runnable_targets() {
  std::vector<const char*> targets{"baseline"};
#if defined(__x86_64__)
  constexpr unsigned kFma = 1u << 12, kOsXsave = 1u << 27, kAvx = 1u << 28;  // In ecx of leaf 1.
  // In ebx of leaf 7. AVX-512 is its parts F, DQ, BW and VL.
  constexpr unsigned kAvx2 = 1u << 5, kAvx512 = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
  // The registers that the operating system saves.
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  if (read_cpuid(0).eax < 7 || !has(read_cpuid(1).ecx, kFma | kOsXsave | kAvx)) return targets;
  unsigned state;
  __asm__ volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
  const unsigned features = read_cpuid(7).ebx;
  if (!has(features, kAvx2) || !has(state, kYmmState)) return targets;
  targets.push_back("avx2");
  if (has(features, kAvx512) && has(state, kZmmState)) targets.push_back("avx512");
#endif
  return targets;
}

}  // namespace gaussbayes
