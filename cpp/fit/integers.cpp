// Cells are measured from one origin for all classes, and their products summed in words, which
// are added to float64 before they can overflow. Every such sum is an integer and exact, so neither
// the order of the rows, nor the threads, nor VNNI changes a bit. docs/internals/screens.md has the
// limits, and the step from these sums to the scatter.
#include "integers.hpp"

#include <mutex>

#include "../linalg/linalg.hpp"
#include "../simd/integers.hpp"
#include "scatter.hpp"

namespace gaussbayes {
namespace {

using Cells = Vec<std::int32_t>;
constexpr int W = kWidth<Word>;
constexpr Index kStrip = kTileRows<Word>;
constexpr int kHeight = std::min(W, kRegisters / 4);  // Of the kernel's piece of the matrix.
constexpr Index kDepth = 128;                         // Words of each feature in a block.

constexpr Index kFewestFeatures = 48, kFewestRowsOfClass = 32, kFewestRows = 512;
constexpr Index kMostBytes = 256 * 1024 * 1024;  // Of all threads' sums.
// Four products of cells this far from the origin fit a word. Fewer would not repay the widening.
constexpr Index kFarthest = 23170;
constexpr double kLargestSum = 0x1p50;

// Adds W numbers.
template <class S>
GB_INLINE void add_widened(double* sums, const S* numbers) {
  reinterpret_cast<Vec<double>*>(sums)[0] += load_widened(numbers);
  reinterpret_cast<Vec<double>*>(sums)[1] += load_widened(numbers + W / 2);
}

// The size of the widest cell, if all are integers of one or two bytes. Otherwise 0.
Index cell_bytes(const Matrix& x) {
  Index bytes = 1;
  for (Index j = 0; j < x.cols; ++j) {
    const Number number = x.column(j).dtype.number;
    if (number == Number::i16 || number == Number::u16) {
      bytes = 2;
    } else if (number != Number::i8 && number != Number::u8 && number != Number::boolean) {
      return 0;
    }
  }
  return bytes;
}

// The middle of a byte's range, or else the rounded mean of some rows from all over the sample.
Buffer<float> find_origin(const Matrix& x, bool are_bytes) {
  constexpr Index kRows = 64;
  auto origin = Buffer<float>::zeros(round_up(x.cols, W));
  Buffer<float> row(x.cols);
  for (Index i = 0; i < kRows && !are_bytes; ++i) {
    read_rows(x, x.rows * i / kRows, 1, row.data());
    for (Index j = 0; j < x.cols; ++j) origin[j] += row[j] / kRows;
  }
  for (Index j = 0; j < x.cols; ++j) {
    origin[j] = are_bytes && x.column(j).dtype.number != Number::i8 ? 128 : std::rint(origin[j]);
  }
  return origin;
}

// Sums `count` words of products, of kHeight features on the left and some vectors on the right.
// With `Rows` of 4 a word holds a byte from each of four rows, and with 2 a half from each of two.
template <int Rows, bool Vnni, int Vectors>
__attribute__((noinline)) void multiply_words(const Word* left, const Word* right, Index count,
                                              Lanes<Word>* out) {
  Words sums[kHeight][Vectors] = {};
  for (; count > 0; --count, left += kStrip, right += kStrip) {
    Words across[Vectors];
    GB_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      across[v] = load<Words>(right + v * W) ^ (Rows == 4 ? 0x80808080 : 0);
    }
    GB_UNROLL
    for (int p = 0; p < kHeight; ++p) {
      GB_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if (Rows == 4) add_byte_products<Vnni>(sums[p][v], across[v], broadcast(left[p]));
        if (Rows == 2) add_half_products<Vnni>(sums[p][v], across[v], broadcast(left[p]));
      }
    }
  }
  GB_UNROLL
  for (int p = 0; p < kHeight; ++p) {
    GB_UNROLL
    for (int v = 0; v < Vectors; ++v) out[p].v[v] = sums[p][v];
  }
}

// Adds those sums to a piece of a matrix.
template <int Rows, bool Vnni>
GB_INLINE void add_piece(const Word* left, const Word* right, Index count, Index vectors,
                         double* piece, Index stride) {
  for (int p = 0; p < kHeight; ++p) {
    for (Index at = 0; at < vectors * W; at += 8) __builtin_prefetch(piece + p * stride + at, 1, 2);
  }
  Lanes<Word> sums[kHeight];
  with_constant<kTileVectors>(vectors, [&](auto constant) GB_LAMBDA {
    multiply_words<Rows, Vnni, constant>(left, right, count, sums);
  });
  for (int p = 0; p < kHeight; ++p) {
    for (Index at = 0; at < vectors * W; at += W) {
      add_widened(piece + p * stride + at, reinterpret_cast<const std::int32_t*>(sums[p].v) + at);
    }
  }
}

// One thread's sums.
class Sums {
 public:
  Sums(const Sample& sample, const float* origin)
      : d(sample.x.cols),
        stride(round_up(d, W)),
        classes(Buffer<double>::zeros(sample.classes * stride)),
        products(Buffer<double>::zeros(stride * stride)),
        sample_(sample),
        origin_(origin),
        batch_(sample.x.is_row_major() ? 4 : 64),  // Many rows share each visit to a column.
        cells_(Buffer<float>::zeros(batch_ * d + W)),
        unused_(Buffer<double>::zeros(stride)),
        words_(round_up(d, kStrip) * kDepth) {}

  // Adds at most kDepth words of rows. Returns false if a cell is too far from the origin.
  template <int Rows, bool Vnni>
  bool add(Index begin, Index end) {
    Cells largest{};
    for (Index first = begin; first < end; first += batch_) {
      const Index count = std::min(batch_, end - first);
      read_rows(sample_.x, first, count, cells_.data());
      for (Index i = 0; i < count; i += Rows) {
        pack<Rows>(first + i, count - i, &cells_[i * d], (first + i - begin) / Rows, largest);
      }
    }
    Index farthest = 1;
    for (int lane = 0; lane < W; ++lane) farthest = std::max<Index>(farthest, largest[lane]);
    if (farthest > kFarthest) return false;
    const Index words = ceil_div(end - begin, Rows);
    const Index safe = Rows == 4 ? kDepth : INT32_MAX / (2 * farthest * farthest);
    for (Index j = 0; j < d; j += kStrip) {
      for (Index i = j; i < d; i += kHeight) {
        const Index vectors = std::min<Index>((i - j) / W + 1, kTileVectors);
        for (Index first = 0; first < words; first += safe) {
          add_piece<Rows, Vnni>(word_at(i, first), word_at(j, first), std::min(safe, words - first),
                                vectors, &products[i * stride + j], stride);
        }
      }
    }
    return true;
  }

  const Index d, stride;
  Buffer<double> classes;   // The sum of each class's rows, as they are.
  Buffer<double> products;  // The lower triangle. With bytes, [i, j] is of cell i and 128 + cell j.

 private:
  Word* word_at(Index j, Index word) {
    return &words_[(j / kStrip * kDepth + word) * kStrip + j % kStrip];
  }

  // A row that is left out, or past the `count`, is taken to lie at the origin.
  template <int Rows>
  GB_INLINE void pack(Index first, Index count, const float* cells, Index word, Cells& largest) {
    const float* rows[Rows];
    double* sums[Rows];
    GB_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Code k = i < count ? sample_.codes[first + i] : -1;
      rows[i] = k < 0 ? origin_ : cells + i * d;
      sums[i] = k < 0 ? unused_.data() : &classes[k * stride];
    }
    Cells lanes;
    for (int lane = 0; lane < W; ++lane) lanes[lane] = lane;
    for (Index j = 0, features = d; j < features; j += W) {
      const auto origin = load<Vec<float>>(origin_ + j);
      const Cells is_cell = lanes < std::int32_t(features - j);
      Words packed{};
      GB_UNROLL
      for (int i = 0; i < Rows; ++i) {
        add_widened(sums[i] + j, rows[i] + j);
        const Cells cell =
            is_cell & __builtin_convertvector(load<Vec<float>>(rows[i] + j) - origin, Cells);
        const Cells size = cell < 0 ? -cell : cell;
        if (Rows == 2) largest = size > largest ? size : largest;
        packed |= (Words(cell) & (Rows == 4 ? 0xff : 0xffff)) << 32 / Rows * i;
      }
      store(word_at(j, word), packed);
    }
  }

  const Sample& sample_;
  const float* const origin_;
  const Index batch_;
  Buffer<float> cells_;
  Buffer<double> unused_;
  Buffer<Word> words_;  // By strip of features, word and feature.
};

// With s the sum of a class's n rows, a their rounded mean and e = s - n a, the scatter is the
// products less the sum over the classes of a s' + e a' + e e' / n. Only the last term is rounded.
bool finish(const Sample& sample, const Sums& sums, const float* origin, double shift,
            const Execution& execution, Moments out) {
  const Index d = sums.d, classes = sample.classes;
  std::fill_n(out.weights, classes, 0.0);
  for (Index i = 0; i < sample.x.rows; ++i) {
    if (sample.codes[i] >= 0) ++out.weights[sample.codes[i]];
  }
  std::vector<double> left(d * 2 * classes), right(2 * classes * d), totals(d);
  std::vector<double> shares(d * classes), rests(classes * d), rounded(d * d);
  for (Index k = 0; k < classes; ++k) {
    const double n = out.weights[k], divisor = std::max(n, 1.0);
    for (Index j = 0; j < d; ++j) {
      const double sum = sums.classes[k * sums.stride + j], s = sum - n * origin[j];
      const double a = std::rint(s / divisor), e = s - n * a;
      out.means[k * d + j] = sum / divisor;
      totals[j] += s;
      left[2 * (j * classes + k)] = right[(2 * k + 1) * d + j] = a;
      left[2 * (j * classes + k) + 1] = rests[k * d + j] = e;
      right[2 * k * d + j] = s;
      shares[j * classes + k] = e / divisor;
    }
  }
  multiply(left.data(), right.data(), d, 2 * classes, d, execution, out.scatter);
  multiply(shares.data(), rests.data(), d, classes, d, execution, rounded.data());
  for (Index i = 0; i < d; ++i) {
    const double* const products = &sums.products[i * sums.stride];
    if (products[i] > kLargestSum) return false;
    for (Index j = 0; j <= i; ++j) {
      const double exact = products[j] - shift * totals[i] - out.scatter[i * d + j];
      out.scatter[i * d + j] = exact - rounded[i * d + j];
    }
  }
  mirror_lower_triangle(out.scatter, d);
  return true;
}

}  // namespace

bool compute_integer_moments(const Sample& sample, const Execution& execution, Moments out) {
  const Index n = sample.x.rows, d = sample.x.cols;
  const bool is_large =
      d >= kFewestFeatures && n >= std::max(kFewestRows, kFewestRowsOfClass * sample.classes);
  if (!kMultipliesIntegers || sample.weights || !is_large || n > INT32_MAX) return false;
  const Index bytes = cell_bytes(sample.x);
  if (bytes == 0) return false;
  const bool vnni = uses_vnni(), takes_bytes = vnni && bytes == 1;
  const Buffer<float> origin = find_origin(sample.x, bytes == 1);
  const Index block = kDepth * (takes_bytes ? 4 : 2);

  // A thread has to repay clearing and adding sums of its own.
  const Index most = std::min(kMostBytes / ((d + sample.classes) * d * kSizeOf<double>), n / 2048);
  const Execution fewer{std::clamp<Index>(most, 1, execution.max_threads), execution.poll};
  std::unique_ptr<Sums> total;
  std::mutex mutex;
  std::atomic<bool> fits{true};
  const double cycles = static_cast<double>(n * d) * (1 + static_cast<double>(d) / (8 * W));
  parallel_for(fewer, ceil_div(n, block), cycles, [&](TaskQueue& queue) {
    auto own = std::make_unique<Sums>(sample, origin.data());
    for (Index task; fits && queue.next(task);) {
      const Index begin = task * block, end = std::min(begin + block, n);
      with_vnni(vnni, [&](auto with) {
        constexpr int kRowsOfBytes = with ? 4 : 2;
        const auto add = takes_bytes ? &Sums::add<kRowsOfBytes, with> : &Sums::add<2, with>;
        if (!(*own.*add)(begin, end)) fits = false;
      });
    }
    const std::lock_guard<std::mutex> lock(mutex);
    if (!total) return total.swap(own);
    for (const auto part : {&Sums::classes, &Sums::products}) {
      for (Index at = 0; at < (*own.*part).size(); ++at) (*total.*part)[at] += (*own.*part)[at];
    }
  });
  return fits && finish(sample, *total, origin.data(), takes_bytes ? 128 : 0, execution, out);
}

}  // namespace gaussbayes
