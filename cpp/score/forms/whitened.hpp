// The whitened form: |A x - whitened_mean_k|^2, with one whitening matrix for all classes.
#pragma once

#include <optional>
#include <vector>

#include "../kernels/whitener.hpp"
#include "diagonal.hpp"
#include "linear.hpp"

namespace gaussbayes {

template <class T>
class Whitened : public Form<T> {
 public:
  Whitened(Index classes, Index d, const double* whitener, const double* whitened_means)
      : distances_(classes, d, {whitened_means}) {
    this->shape_ = {d, classes, d};
    this->shape_.include(distances_.shape());
    if (std::is_same_v<T, float> && d > 2 * kSingleSpan) {
      pack_bands(d, whitener);
    } else {
      whole_.emplace(d, whitener, nullptr);
      this->shape_.include({d, d, 0, whole_->steps(), whole_->bytes(), whole_->cycles()});
    }
  }

  void score(Block<T> block, Tiles<T> out) const override {
    const Tiles<T> white = block.take_scratch(this->shape_.features);
    if (whole_) whiten_whole(block, white);
    for (const Linear<T>& band : bands_) {
      band.score(block, {white.data + band.shape().features - band.shape().classes, white.stride});
    }
    block.x = white;
    distances_.score(block, out);
  }

 private:
  // Sums over whole wide rows would have too large an error bound in float32. These restart often.
  void pack_bands(Index d, const double* whitener) {
    constexpr Index kHeight = 4 * kPanel;
    for (Index first = 0, end = (d - 1) % kHeight + 1; first < d; first = end, end += kHeight) {
      std::vector<double> band((end - first) * end);
      for (Index i = first; i < end; ++i) {
        std::copy_n(whitener + i * d, i + 1, &band[(i - first) * end]);
      }
      bands_.push_back({end - first, end, {band.data()}, kSingleSpan / 2});
      this->shape_.include(bands_.back().shape());
    }
  }

  void whiten_whole(const Block<T>& block, Tiles<T> white) const {
    if (block.is_short()) {
      for (Index row = 0; row < block.rows; ++row) {
        whole_->apply_to_row(block.x[0], row,
                             [&](Index i, T z) GB_LAMBDA { white[0][i].rows()[row] = z; });
      }
      return;
    }
    const auto keep = [&](Index tile, Index first, const auto& z) GB_LAMBDA {
      GB_UNROLL
      for (const Lanes<T>& entry : z) white[tile][first++] = entry;
    };
    whole_->with_lead([&](auto lead) {
      Lookahead ahead = *block.ahead;
      whole_->template apply<lead>(block.x, block.tiles(), ahead, keep);
      *block.ahead = ahead;
    });
  }

  // A is in one of the two. A band is a few of its rows, up to the last one's diagonal.
  std::optional<Whitener<T>> whole_;
  std::vector<Linear<T>> bands_;
  Euclidean<T> distances_;
};

}  // namespace gaussbayes
