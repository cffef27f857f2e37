#include "sieve.hpp"

#include <numeric>

#include "../../linalg/linalg.hpp"

namespace gaussbayes {
namespace {

using Numbers = std::vector<double>;

// Beyond this width, factoring the pooled covariance would keep Ctrl-C waiting.
constexpr Index kWidestFactored = 1536;

Index size_of(const Numbers& numbers) { return static_cast<Index>(numbers.size()); }

Numbers transposed(const Numbers& matrix, Index cols) {
  const Index rows = size_of(matrix) / cols;
  Numbers result(matrix.size());
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) result[j * rows + i] = matrix[i * cols + j];
  }
  return result;
}

// With a square matrix on the right.
Numbers product(const Numbers& left, const double* right, Index d) {
  Numbers result(left.size());
  multiply(left.data(), right, size_of(left) / d, d, d, {}, result.data());
  return result;
}

template <class T>
double dot(const T* a, const T* b, Index count) {
  constexpr int kSums = 16;
  double sums[kSums] = {};
  Index j = 0;
  for (; j + kSums <= count; j += kSums) {
    for (int i = 0; i < kSums; ++i) sums[i] += double{a[j + i]} * b[j + i];
  }
  for (; j < count; ++j) sums[0] += double{a[j]} * b[j];
  return std::accumulate(sums, sums + kSums, 0.0);
}

// Calls use(i, z) with the outputs for each of the first rows.
template <class Use>
void each_product(const Strips& matrix, const RoundedRows& rows, Index count, Use use) {
  constexpr Index kBatch = 4 * kGroup;
  Buffer<float> out(kBatch * matrix.stride());
  Code batch[kBatch];
  for (Index first = 0; first < count; first += kBatch) {
    const Index size = std::min(kBatch, count - first);
    std::iota(batch, batch + size, static_cast<Code>(first));
    const float* const z = matrix.multiply(rows, batch, size, out.data());
    for (Index i = 0; i < size; ++i) use(first + i, z + i * matrix.stride());
  }
}

// Packs a triangular M, and bounds its spectral norm by the root of the Frobenius norm of M M'.
std::pair<Strips, double> pack_and_measure(const RoundedRows& rows, Index d) {
  Strips matrix(d, d, true);
  for (Index i = 0; i < d; ++i) matrix.put(i, rows, i);
  double squares = 0;
  each_product(matrix, rows, d, [&](Index, const float* z) { squares += dot(z, z, d); });
  return {std::move(matrix), std::sqrt(std::sqrt(squares)) * (1 + 0x1p-16)};
}

// Rounds a copy of a row that has no padding.
RoundedRows::Lengths round_copy(const double* row, Index d, RoundedRows& rows, Index i) {
  Numbers padded(rows.width());
  std::copy_n(row, d, padded.begin());
  return rows.set(i, padded.data());
}

}  // namespace

Sieve::Sieve(const Gaussians& model)
    : model_(model),
      count_(model.count()),
      d_(model.features()),
      // They are then small, or no larger than the float64 whiteners.
      has_tangents_(count_ * count_ * d_ <= 1 << 24 || count_ <= 2 * d_),
      usual_error_(std::sqrt(double(d_) / 11) / RoundedRows::kIntegerLength),
      keys_(model),
      sound_(d_ <= RoundedRows::kWidest && keys_.are_sound()),
      whiteners_(count_),
      slopes_(count_),
      constants_(count_) {}

Index Sieve::price() const { return 256 + d_ / 2 + 8 * d_ / count_ + has_tangents_ * 3 * count_; }

bool Sieve::advance() {
  Index step = begun_;
  if (step > count_ || (step > 0 && done_ == 0)) return false;
  if (!begun_.compare_exchange_strong(step, step + 1)) return true;
  // A step that runs out of memory is never done, and the model is scored densely.
  if (sound_ && step > 0) find_whitener(step - 1);
  if (sound_ && step == 0) {
    find_scales();
    find_guide();
    for (Index k = 0; has_tangents_ && k < count_; ++k) tangents_.emplace_back(count_, d_, false);
  }
  ++done_;
  return true;
}

double Sieve::round(double* row, RoundedRows& rows, Index i) const {
  const double* const scales = scales_.data();
  for (Index j = 0, d = d_; j < d; ++j) row[j] *= scales[j];
  const auto [length, error] = rows.set(i, row);
  if (length < RoundedRows::kLongest) return std::max(length, error / usual_error_);
  std::fill_n(row, rows.width(), 0.0);
  return length + kInfinity<double>;
}

// Gives each feature a spread of about 1, and 0 to one that the model ignores.
void Sieve::find_scales() {
  Numbers squares(d_);
  means_.assign(model_.means.data(), model_.means.data() + count_ * d_);
  for (Index at = 0; at < count_ * d_; ++at) squares[at % d_] += means_[at] * means_[at];
  for (Index j = 0; j < d_; ++j) {
    const double variance = model_.pooled[j * d_ + j];
    const double scale = variance > 0 ? 1 / std::sqrt(variance + squares[j] / double(count_)) : 0;
    if (variance > 0 && !(scale > 1e-100 && scale < 1e100)) sound_ = false;
    scales_.push_back(scale);
  }
  for (Index at = 0; at < count_ * d_; ++at) means_[at] *= scales_[at % d_];
  rounded_means_ = RoundedRows(count_, d_);
  for (Index k = 0; k < count_; ++k) round_copy(&means_[k * d_], d_, rounded_means_, k);
}

// The linear discriminants of the pooled covariance, or else the nearest mean.
void Sieve::find_guide() {
  Numbers slopes = means_;
  if (d_ <= kWidestFactored) {
    Numbers spread(d_ * d_), whitener(d_ * d_);
    for (Index i = 0; i < d_; ++i) {
      for (Index j = 0; j < d_; ++j) {
        spread[i * d_ + j] = model_.pooled[i * d_ + j] * scales_[i] * scales_[j] + (i == j) * 1e-8;
      }
    }
    invert_cholesky(spread.data(), 1, d_, {}, whitener.data());
    slopes = product(product(means_, transposed(whitener, d_).data(), d_), whitener.data(), d_);
  }
  for (double& slope : slopes) slope = -slope;
  guide_ = Strips(count_, d_, false);
  RoundedRows row(1, d_);
  for (Index k = 0; k < count_; ++k) {
    round_copy(&slopes[k * d_], d_, row, 0);
    guide_.put(k, row, 0);
    // Only an impossible Gaussian has an output that is not finite.
    const double intercept = dot(&slopes[k * d_], &means_[k * d_], d_) / -2;
    if (std::abs(intercept) < 1e30) guide_.put_bias(k, intercept);
    if (!model_.is_possible(k)) guide_.put_bias(k, kInfinity<double>);
  }
}

void Sieve::find_whitener(Index k) {
  auto matrix = Buffer<double>::zeros(d_ * d_);
  model_.distances->read_whitener(k, matrix.data());
  // The whitener, and the error of rounding it, which is rounded in turn to be measured.
  RoundedRows coarse(d_, d_), fine(d_, d_);
  Numbers units(d_), padded(coarse.width());
  // Should an ignored feature have a weight, that becomes too large for the test below.
  for (Index j = 0; j < d_; ++j) units[j] = scales_[j] > 0 ? 1 / scales_[j] : 1e300;
  double squares = 0, rest = 0;
  for (Index i = 0; i < d_; ++i) {
    for (Index j = 0; j <= i; ++j) padded[j] = matrix[i * d_ + j] *= units[j];
    squares += std::pow(coarse.set(i, padded.data()).row, 2);
    rest += std::pow(fine.set(i, padded.data()).error, 2);
  }
  const double* const mean = &means_[k * d_];
  const double mean_length = std::sqrt(dot(mean, mean, d_));
  if (!(std::sqrt(squares) + mean_length < RoundedRows::kLongest)) sound_ = false;
  if (!sound_) return;

  const double defect = pack_and_measure(fine, d_).second + std::sqrt(rest);
  auto [whitener, gain] = pack_and_measure(coarse, d_);
  for (Index i = 0; i < d_; ++i) whitener.put_bias(i, -dot(&matrix[i * d_], mean, i + 1));
  whiteners_[k] = std::move(whitener);
  const double of_tangents = has_tangents_ ? find_tangents(k, matrix.data()) : 0;
  const double of_floats = (double(d_) / 8 + 32) * 0x1p-24 * (gain + defect);
  slopes_[k] = std::max(gain * usual_error_ + defect, of_tangents) + of_floats;
  constants_[k] = of_floats * mean_length + 1e-12;
}

// Puts Gaussian k's tangent for every guess, and returns the largest slope of their errors.
double Sieve::find_tangents(Index k, const double* whitener) {
  Numbers directions(count_ * d_);
  each_product(whiteners_[k], rounded_means_, count_, [&](Index guess, const float* z) {
    const double shrink = 1 / (std::sqrt(dot(z, z, d_)) * (1 + 0x1p-30) + 1e-30);
    for (Index j = 0; j < d_; ++j) directions[guess * d_ + j] = z[j] * shrink;
  });
  const Numbers weights = product(directions, whitener, d_);
  RoundedRows row(1, d_);
  double slope = 0;
  for (Index guess = 0; guess < count_; ++guess) {
    const auto [length, error] = round_copy(&weights[guess * d_], d_, row, 0);
    tangents_[guess].put(k, row, 0);
    tangents_[guess].put_bias(k, -dot(&weights[guess * d_], &means_[k * d_], d_));
    slope = std::max(slope, (length + error) * usual_error_ + error);
  }
  return slope;
}

}  // namespace gaussbayes
