// Student's t: powers[k] log(1 + inner / df), where `inner` gives squared distances, or minus
// infinity for those that were pruned.
#pragma once

#include "../../simd/math.hpp"
#include "../wrapper.hpp"

namespace gaussbayes {

template <class T>
class Student : public Wrapper<T> {
 public:
  Student(FormPtr<T> inner, double df, const double* powers)
      : Wrapper<T>(std::move(inner)),
        inverse_df_(T(1 / df)),
        powers_(Buffer<T>::copy_of(powers, this->shape_.classes)) {
    require(df >= 1, "the degrees of freedom must be at least 1");
    this->shape_.cycles += 40 * this->shape_.classes;
  }

  void score(Block<T> block, Tiles<T> out) const override {
    const Index classes = this->shape_.classes;
    const bool prunes = std::is_same_v<T, double> && this->shape_.pruned_rows > 0;
    this->inner_->score(block, out);
    for (Index tile = 0; tile < block.tiles(); ++tile) {
      Lanes<T>* const scores = out[tile];
      // A class whose distance overflows may still be likely, so the whole row has to fail.
      Lanes<T> total = T(0);
      for (Index k = 0; k < classes; ++k) total += scores[k];
      const Lanes<T> fault = if_less(total, std::numeric_limits<T>::max() / 4, T(0), kNaN<T>);
      for (Index k = 0; k < classes; ++k) {
        const Lanes<T> score =
            add_product(fault, log_one_plus(scores[k] * inverse_df_), powers_[k]);
        scores[k] = prunes ? if_equal(scores[k], -kInfinity<T>, kInfinity<T>, score) : score;
      }
    }
  }

 private:
  T inverse_df_;
  Buffer<T> powers_;
};

}  // namespace gaussbayes
