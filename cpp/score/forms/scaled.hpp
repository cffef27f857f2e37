// `factor` times `inner`: a temperature, for the forms whose coefficients cannot absorb one.
#pragma once

#include "../wrapper.hpp"

namespace gaussbayes {

template <class T>
class Scaled : public Wrapper<T> {
 public:
  Scaled(FormPtr<T> inner, double factor) : Wrapper<T>(std::move(inner)), factor_(T(factor)) {}

  bool folds() const override { return this->inner_->folds(); }

  void score(Block<T> block, Tiles<T> out) const override {
    this->inner_->score(block, out);
    for (const Tiles<T> scores : {out, block.nearest}) {
      for (Index tile = 0; scores.data && tile < block.tiles(); ++tile) {
        for (Index k = 0; k < this->shape_.classes; ++k)
          scores[tile][k] = scores[tile][k] * factor_;
      }
    }
  }

 private:
  T factor_;
};

}  // namespace gaussbayes
