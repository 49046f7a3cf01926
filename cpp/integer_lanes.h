// How each instruction set multiplies the small integers that share a 32-bit lane.
#pragma once

#include <cstdint>
#include <limits>

#include "tiles.h"

// Clang assembles ARM's dot products only if the whole build may use them, as on macOS.
#if defined(__ARM_FEATURE_DOTPROD) || \
    (defined(__aarch64__) && defined(__linux__) && !defined(__clang__))
#define VARILENS_SDOT
#endif

namespace varilens {

using Pair = std::int32_t;   // two 16-bit integers
using Quad = std::uint32_t;  // four 8-bit integers, signed but for x86's left side

// Limits on a vector of integers that keep its dot products from overflowing. Those on the length
// work by Cauchy–Schwarz, and leave room for rounding.
struct Limits {
  float left_entry, right_entry, length;
  int left_offset;  // makes the left side unsigned
  Index depth;      // a longer vector is cut, and each part has a unit of its own
  bool halved;      // each half of a lane has its own sum, and so its own length
};

constexpr float kNoLimit = std::numeric_limits<float>::infinity();
constexpr Index kUncut = Index(1) << 30;

template <class Lane>
constexpr Limits kLimits{kNoLimit, kNoLimit, 32700, 0, 1024, false};

// The dot products in `sums`, less what the left side's offset added to them.
template <class Lane>
Vector<Pair> dot_products(Vector<Lane> sums, Vector<Lane> offsets) {
  return Vector<Pair>(sums - offsets);
}

#if defined(__AVX512F__)

template <>
inline constexpr Limits kLimits<Quad>{127, 127, kNoLimit, 128, kUncut, false};

// The VNNI instructions are spelled out, because the rest of the build must run without them.
template <>
struct MultiplyAdd<Pair> {
  static void apply(Vector<Pair>& sum, Vector<Pair> a, Vector<Pair> b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
};

template <>
struct MultiplyAdd<Quad> {
  static void apply(Vector<Quad>& sum, Vector<Quad> a, Vector<Quad> b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  }
};

#elif defined(__AVX2__)

// Here 8-bit products are faster only if they are summed in 16 bits. A running sum may safely wrap
// around, but the instruction saturates on each pair of products, so the left side gets 7 bits.
template <>
inline constexpr Limits kLimits<Quad>{63, 127, 175, 64, 256, true};

// A tile needs all 16 registers. Left to itself, the compiler multiplies ahead and spills.
template <>
struct MultiplyAdd<Pair> {
  static void apply(Vector<Pair>& sum, Vector<Pair> a, Vector<Pair> b) {
    Vector<Pair> part;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(part) : "x"(a), "x"(b));
  }
};

template <>
struct MultiplyAdd<Quad> {
  static void apply(Vector<Quad>& sum, Vector<Quad> a, Vector<Quad> b) {
    Vector<Quad> part;
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sum), "=&x"(part) : "x"(a), "x"(b));
  }
};

template <>
inline Vector<Pair> dot_products<Quad>(Vector<Quad> sums, Vector<Quad> offsets) {
  const __m256i halves = _mm256_sub_epi16(__m256i(sums), __m256i(offsets));
  return Vector<Pair>(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
}

#elif defined(VARILENS_SDOT)

template <>
inline constexpr Limits kLimits<Quad>{127, 127, kNoLimit, 0, kUncut, false};

// Spelled out as VNNI is, since ARMv8.0 lacks it.
template <>
struct MultiplyAdd<Quad> {
  static void apply(Vector<Quad>& sum, Vector<Quad> a, Vector<Quad> b) {
#if defined(__ARM_FEATURE_DOTPROD)
    sum = Vector<Quad>(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));
#else
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#endif
  }
};

#endif

}  // namespace varilens
