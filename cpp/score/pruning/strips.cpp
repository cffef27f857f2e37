#include "strips.hpp"

namespace gaussbayes {
namespace {

using V = Vec<double>;

// Keeps the product of two units from underflow.
constexpr double kSmallestUnit = 0x1p-50;

GB_INLINE V larger(V a, V b) { return a < b ? b : a; }

// Combines the lanes in pairs, until one is left.
template <int N = kWidth<double>, class F>
GB_INLINE double reduce(Vec<double, N> lanes, F combine) {
  if constexpr (N == 2) {
    return combine(lanes[0], lanes[1]);
  } else {
    Vec<double, N / 2> halves[2];
    std::memcpy(halves, &lanes, sizeof lanes);
    return reduce<N / 2>(combine(halves[0], halves[1]), combine);
  }
}

GB_INLINE double root_of_sum(const V (&squares)[2]) {
  return std::sqrt(reduce(squares[0] + squares[1], [](auto a, auto b) { return a + b; }));
}

}  // namespace

RoundedRows::Lengths RoundedRows::set(Index i, double* row) {
  const Index width = width_;
  V squares[2] = {}, errors[2] = {}, sizes{};
  for (Index j = 0; j < width; j += 2 * W) {
    const V first = load<V>(row + j), second = load<V>(row + j + W);
    squares[0] += first * first;
    squares[1] += second * second;
    sizes = larger(sizes, larger(magnitude<double>(first), magnitude<double>(second)));
  }
  const double length = root_of_sum(squares);
  Word* const words = &words_[i * stride_];
  if (!(length < kLongest)) {
    std::fill_n(words, width / 2, 0);
    units_[i] = 0;
    return {length, length};
  }
  const double largest = reduce(sizes, [](auto a, auto b) { return a < b ? b : a; });
  units_[i] = static_cast<float>(
      std::max({length * (1 / kIntegerLength), largest * (1 / kLargestInteger), kSmallestUnit}));
  const double unit = units_[i], gain = 1 / unit, rounder = FloatFormat<double>::kRounder;
  for (Index j = 0; j < width; j += 2 * W) {
    Vec<std::uint64_t> bits[2];
    GB_UNROLL
    for (int v = 0; v < 2; ++v) {
      const V cells = load<V>(row + j + v * W), rounded = cells * gain + rounder;
      const V error = cells - (rounded - rounder) * unit;
      store(row + j + v * W, error);
      errors[v] += error * error;
      bits[v] = bit_cast<Vec<std::uint64_t>>(rounded);
    }
    const auto low_words = __builtin_convertvector(load<Vec<std::uint64_t, 2 * W>>(bits), Words);
    store(words + j / 2, __builtin_convertvector(low_words, Vec<std::uint16_t, 2 * W>));
  }
  return {length, root_of_sum(errors)};
}

Strips::Strips(Index rows, Index cols, bool triangular) : lead_(round_up(rows, kStripRows) - rows) {
  Index size = 0;
  for (Index end = kStripRows - lead_; end <= rows; end += kStripRows) {
    const Index full = ceil_div(triangular ? std::max<Index>(end - W, 0) : cols, 2);
    strips_.push_back({size, full, triangular ? ceil_div(end, 2) - full : 0});
    size += products(count() - 1) / 2;
  }
  packed_ = Buffer<Word>::zeros(size);
  units_ = Buffer<float>::zeros(stride());
  bias_ = Buffer<float>::zeros(stride());
}

void Strips::put(Index i, const RoundedRows& source, Index row) {
  const Index lane = (lead_ + i) % kStripRows;
  const Strip strip = strips_[(lead_ + i) / kStripRows];
  const Word* const words = source.words(row);
  Word* const target = &packed_[strip.start + lane];
  for (Index j = 0; j < strip.full; ++j) target[j * kStripRows] = words[j];
  for (Index j = strip.full; lane >= W && j < strip.full + strip.half; ++j) {
    target[(j + strip.full - 1) * W] = words[j];
  }
  units_[lead_ + i] = source.unit(row);
}

float* Strips::multiply(const RoundedRows& y, const Code* rows, Index count, float* out) const {
  for (Index strip = 0; strip < this->count(); ++strip) {
    each_group(count, [&](auto vnni, auto size, Index first) GB_LAMBDA {
      constexpr int kRows = decltype(size)::value;
      Vec<float> z[kRows][2];
      apply<decltype(vnni)::value>(strip, y, rows + first, z);
      GB_UNROLL
      for (int i = 0; i < kRows; ++i) {
        float* const target = out + (first + i) * stride() + strip * kStripRows;
        store(target, z[i][0]);
        store(target + W, z[i][1]);
      }
    });
  }
  return out + lead_;
}

}  // namespace gaussbayes
