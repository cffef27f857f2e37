// The micro-kernel of pruning: z = A y + b with A and y in 16 bits, a strip of A at a time.
//
// Unlike in the dense kernels, lanes run across the entries of z and each row is read where it
// lies. So any list of rows can be scored, and dropping a row moves nothing.
#pragma once

#include <cmath>
#include <vector>

#include "../../simd/integers.hpp"
#include "../../simd/math.hpp"

namespace gaussbayes {

constexpr int kStripRows = 2 * kWidth<float>;  // Rows of A.
// Rows of data at a time: 6 x 2 sums, 2 coefficients, a feature and a product fit in 16 registers.
constexpr int kGroup = 6;

// Rows of numbers, each as a unit times 16-bit integers. The product of two is exact in 32 bits.
class RoundedRows {
 public:
  // Up to these sizes rounding cannot lengthen the integers to 2^15.5, nor does a float overflow.
  static constexpr Index kWidest = 8192;
  static constexpr double kLongest = 1e9, kIntegerLength = 46000, kLargestInteger = 32760;

  struct Lengths {
    double row, error;
  };

  RoundedRows() = default;
  // The stride is an odd number of cache lines, so that rows do not crowd into a few sets.
  RoundedRows(Index rows, Index cols)
      : width_(round_up(cols, 2 * W)),
        stride_((ceil_div(2 * width_, kCacheLine) | 1) * kCacheLine / kSizeOf<Word>),
        words_(rows * stride_),
        units_(rows) {}

  // What `set` reads: the columns, and then zeros.
  Index width() const { return width_; }
  const Word* words(Index i) const { return &words_[i * stride_]; }
  float unit(Index i) const { return units_[i]; }

  // Rounds a row, and leaves its error in its place. One that is not below kLongest becomes 0.
  Lengths set(Index i, double* row);

 private:
  static constexpr int W = kWidth<double>;

  Index width_ = 0, stride_ = 0;
  Buffer<Word> words_;
  Buffer<float> units_;
};

// A is packed strip by strip, and two columns to a word. The first strip is the short one.
class Strips {
 public:
  Strips() = default;
  Strips(Index rows, Index cols, bool triangular);

  // Takes row i of A from these. Threads may each put different rows.
  void put(Index i, const RoundedRows& source, Index row);
  void put_bias(Index i, double bias) { bias_[lead_ + i] = static_cast<float>(bias); }

  Index count() const { return static_cast<Index>(strips_.size()); }
  Index words(Index strip) const { return strips_[strip].full + strips_[strip].half; }
  // Multiplications for each row of data.
  Index products(Index strip) const { return (strips_[strip].full + words(strip)) * 2 * W; }

  template <bool Vnni, int Rows>
  GB_INLINE void apply(Index number, const RoundedRows& y, const Code* rows,
                       Vec<float> (&z)[Rows][2]) const {
    const Strip strip = strips_[number];
    const Word *packed = &packed_[strip.start], *pairs[Rows];
    Words sums[Rows][2];
    GB_UNROLL
    for (int i = 0; i < Rows; ++i) {
      pairs[i] = y.words(rows[i]);
      sums[i][0] = sums[i][1] = Words{};
    }
    // By value, or GCC would keep the array of sums in memory.
    const auto plus = [](Words sum, Words weights, Word pair) GB_LAMBDA {
      add_half_products<Vnni>(sum, weights, broadcast(pair));
      return sum;
    };
    Index j = 0;
    _Pragma("GCC unroll 2") for (; j < strip.full; ++j, packed += kStripRows) {
      prefetch_past<4096, 2>(packed);  // A large model comes from memory.
      if (kVectorBytes == kCacheLine) prefetch_past<4096, 2>(packed + W);
      const auto upper = load<Words>(packed), lower = load<Words>(packed + W);
      GB_UNROLL
      for (int i = 0; i < Rows; ++i) {
        sums[i][0] = plus(sums[i][0], upper, pairs[i][j]);
        sums[i][1] = plus(sums[i][1], lower, pairs[i][j]);
      }
    }
    for (; j < strip.full + strip.half; ++j, packed += W) {
      const auto lower = load<Words>(packed);
      GB_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][1] = plus(sums[i][1], lower, pairs[i][j]);
    }
    GB_UNROLL
    for (int v = 0; v < 2; ++v) {
      const Index at = number * kStripRows + v * W;
      const auto units = load<Vec<float>>(&units_[at]), bias = load<Vec<float>>(&bias_[at]);
      GB_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const auto sum = __builtin_convertvector(Vec<std::int32_t>(sums[i][v]), Vec<float>);
        z[i][v] = sum * units * y.unit(rows[i]) + bias;
      }
    }
  }

  // The floats that `multiply` needs for each row.
  Index stride() const { return count() * kStripRows; }
  // Finds z for the listed rows. Returns where the first one's is in `out`.
  float* multiply(const RoundedRows& y, const Code* rows, Index count, float* out) const;

 private:
  static constexpr int W = kWidth<float>;

  // In the last `half` words of a triangle's strip, only the lower vector is other than zero.
  struct Strip {
    Index start, full, half;
  };

  Index lead_ = 0;  // The zeros that come before z in the first strip.
  std::vector<Strip> strips_;
  Buffer<Word> packed_;
  Buffer<float> units_, bias_;
};

// Calls f(vnni, size, first) for each group of `count` rows. The first two are constants.
template <class F>
GB_INLINE void each_group(Index count, F f) {
  with_vnni(uses_vnni(), [&](auto vnni) GB_LAMBDA {
    for (Index first = 0; first < count; first += kGroup) {
      with_constant<kGroup>(count - first, [&](auto size) GB_LAMBDA { f(vnni, size, first); });
    }
  });
}

// Writes the sum of the squares of each row's z. `out` has room for whole pieces.
template <int Rows>
GB_INLINE void sum_squares(const Vec<float> (&z)[Rows][2], float* out) {
  constexpr int P = kPiece<float>;
  GB_UNROLL
  for (int first = 0; first < Rows; first += P) {
    Vec<float> squares[P];
    GB_UNROLL
    for (int i = 0; i < P; ++i) {
      const auto& row = z[std::min(first + i, Rows - 1)];
      squares[i] = row[0] * row[0] + row[1] * row[1];
    }
    transpose_pieces<float>(squares);
    const Vec<float> sums = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    Piece<float> total = piece_of<float>(sums, 0);
    GB_UNROLL
    for (int piece = 1; piece < kWidth<float> / P; ++piece) total += piece_of<float>(sums, piece);
    store(out + first, total);
  }
}

}  // namespace gaussbayes
