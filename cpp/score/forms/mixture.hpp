// Folds the scores of each class's components into one: -2 log sum exp(-(inner + bias) / 2), or
// the least of them.
#pragma once

#include <vector>

#include "../../simd/math.hpp"
#include "../wrapper.hpp"

namespace gaussbayes {

template <class T>
class Mixture : public Wrapper<T> {
 public:
  // Class k has the components [starts[k], starts[k + 1]).
  Mixture(FormPtr<T> inner, std::vector<Index> starts, Buffer<T> bias, bool nearest)
      : Wrapper<T>(std::move(inner)),
        starts_(std::move(starts)),
        bias_(std::move(bias)),
        nearest_(nearest) {
    Shape& shape = this->shape_;
    require(starts_.back() == shape.classes, "the sizes do not add up to the components");
    require(std::adjacent_find(starts_.begin(), starts_.end()) == starts_.end(),
            "a class has no component");
    shape.cycles += 10 * kTileVectors * shape.classes;
    shape.classes = static_cast<Index>(starts_.size()) - 1;
    shape.scratch += starts_.back() + shape.classes;  // The latter is for `Block::nearest`.
  }

  bool reads_in_place() const override { return this->inner_->reads_in_place(); }
  bool folds() const override { return true; }

  void score(Block<T> block, Tiles<T> out) const override {
    const Tiles<T> scores = block.take_scratch(starts_.back());
    const Tiles<T> nearest = std::exchange(block.nearest, {});
    this->inner_->score(block, scores);
    for (Index tile = 0; tile < block.tiles(); ++tile) {
      for (Index k = 0; k < this->shape_.classes; ++k) {
        out[tile][k] = fold(scores[tile], starts_[k], starts_[k + 1]);
        if (nearest.data) nearest[tile][k] = least(scores[tile], starts_[k], starts_[k + 1]);
      }
    }
  }

 private:
  using L = Lanes<T>;

  GB_INLINE static L least(const L* scores, Index begin, Index end) {
    L found = scores[begin];
    for (Index c = begin + 1; c < end; ++c) found = min(scores[c], found);
    return found;
  }

  GB_INLINE L fold(const L* scores, Index begin, Index end) const {
    L least = scores[begin] + bias_[begin], total = least;
    for (Index c = begin + 1; c < end; ++c) {
      const L deviance = scores[c] + bias_[c];
      least = min(deviance, least);
      total += deviance;
    }
    least = if_equal(total, total, least, kNaN<T>);
    if (nearest_ || end - begin == 1) return least;
    // A class that is impossible, or was pruned, stays infinite.
    const L finite = min(least, L(std::numeric_limits<T>::max()));
    L odds = T(0);
    for (Index c = begin; c < end; ++c) {
      odds += exp_nonpositive((finite - (scores[c] + bias_[c])) * T(0.5));
    }
    return least - log_positive(if_less(T(1), odds, odds, T(1))) * T(2);
  }

  std::vector<Index> starts_;
  Buffer<T> bias_;
  bool nearest_;
};

}  // namespace gaussbayes
