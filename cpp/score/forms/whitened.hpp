// The whitened form: |A x - whitened_mean_k|^2, with one whitening matrix for all classes.
#pragma once

#include <vector>

#include "diagonal.hpp"
#include "linear.hpp"

namespace gaussbayes {

template <class T>
class Whitened : public Form<T> {
 public:
  // Short sums keep the float32 error bound of a wide model within what a distance may have.
  static constexpr Index kSpan = std::is_same_v<T, float> ? kSingleSpan / 2 : kPanelSpan<T>;

  Whitened(Index classes, Index d, const double* whitener, const double* whitened_means)
      : distances_(classes, d, {whitened_means}) {
    this->shape_ = {d, classes, d};
    this->shape_.include(distances_.shape());
    const Index height = d > kSingleSpan ? 4 * kPanel : kPanel;
    for (Index first = 0, end = (d - 1) % height + 1; first < d; first = end, end += height) {
      std::vector<double> band((end - first) * end);
      for (Index i = first; i < end; ++i) {
        std::copy_n(whitener + i * d, i + 1, &band[(i - first) * end]);
      }
      bands_.push_back({end - first, end, {band.data()}, kSpan});
      this->shape_.include(bands_.back().shape());
    }
  }

  void score(Block<T> block, Tiles<T> out) const override {
    const Tiles<T> white = block.take_scratch(this->shape_.features);
    for (const Linear<T>& band : bands_) {
      band.score(block, {white.data + band.shape().features - band.shape().classes, white.stride});
    }
    block.x = white;
    distances_.score(block, out);
  }

 private:
  std::vector<Linear<T>> bands_;  // A few rows of A each, up to the last one's diagonal.
  Euclidean<T> distances_;
};

}  // namespace gaussbayes
