// The loop nest for forms that sum one term per feature and class: linear, diagonal, nearest mean.
//
// A Term has kCoefficients numbers per class and feature, and
//   template <class X, class C> static void add(X& sum, const X& x, C coefficient);
// where coefficient(i) gives the i-th of them. X is Lanes across rows or a vector across classes;
// both do the same arithmetic in the same order, so a row's result does not depend on its batch.
#pragma once

#include <array>

#include "../form.hpp"

namespace gaussbayes {

template <class T, class Term>
class PanelForm : public Form<T> {
 public:
  // Each of `coefficients` is classes x features. A sum starts afresh within `span` terms.
  PanelForm(Index classes, Index features,
            std::array<const double*, Term::kCoefficients> coefficients, Index span = kPanelSpan<T>)
      : panels_(ceil_div(classes, kPanel)),
        span_(ceil_div(features, ceil_div(features, span))),
        run_(ceil_div(kRunBytes, span_ * kStep * kSizeOf<T>) * kPanel),
        packed_(Buffer<T>::zeros(panels_ * features * kStep)) {
    const Index steps = ceil_div(classes, Term::kClasses) * ceil_div(features, 2);
    this->shape_ = {features, classes, 0, steps, packed_.size() * kSizeOf<T>, 12 * steps};
    for (Index first = 0; first < features; first += span_) {
      const Index count = std::min(span_, features - first);
      for (Index k = 0; k < classes; ++k) {
        T* target = packed_.data() + offset(first, count, k);
        for (Index j = first; j < first + count; ++j, target += kStep) {
          for (int i = 0; i < Term::kCoefficients; ++i) {
            target[i * kPanel] = T(coefficients[i][k * features + j]);
          }
        }
      }
    }
  }

  void score(Block<T> block, Tiles<T> out) const override {
    const Index features = this->shape_.features;
    for (Index first = 0; first < features; first += span_) {
      const Index count = std::min(span_, features - first);
      if (block.is_short()) {
        for (Index row = 0; row < block.rows; ++row) score_row(block, row, first, count, out[0]);
      } else {
        score_tiles(block, first, count, out);
      }
    }
  }

 private:
  static constexpr Index kStep = Term::kCoefficients * kPanel;
  // Panels that a single row works on at once, to hide the latency of each one's sum.
  static constexpr int kRowPanels = 6;

  Index offset(Index first, Index count, Index k) const {
    return (first * panels_ + k / kPanel * count) * kStep + k % kPanel;
  }

  void score_tiles(const Block<T>& block, Index first, Index count, Tiles<T> out) const {
    constexpr int C = Term::kClasses;
    const Index classes = this->shape_.classes, tiles = block.tiles();
    const Tiles<T> x{block.x.data + first, block.x.stride};
    Lookahead ahead = *block.ahead;
    for (Index begin = 0; begin < classes; begin += run_) {
      const Index end = std::min(begin + run_, classes);
      const T* const run = packed_.data() + offset(first, count, begin);
      for (Index tile = 0; tile < tiles; ++tile) {
        const T* panel = run;
        Index k = begin;
        for (; k + C <= end; k += C) {
          micro_kernel<C>(panel, x[tile], count, first > 0, out[tile] + k, ahead);
          panel += (k + C) & (kPanel - 1) ? C : count * kStep - (kPanel - C);
        }
        if (k == end) continue;
        with_constant<C - 1>(end - k, [&](auto rest) GB_LAMBDA {
          micro_kernel<rest>(panel, x[tile], count, first > 0, out[tile] + k, ahead);
        });
      }
    }
    *block.ahead = ahead;
  }

  template <int Classes>
  GB_INLINE static void micro_kernel(const T* panel, const Lanes<T>* x, Index count, bool add,
                                     Lanes<T>* out, Lookahead& ahead) {
    Lanes<T> sum[Classes];
    GB_UNROLL
    for (auto& entry : sum) entry = T(0);
    const auto add_features = [&](int features) GB_LAMBDA {
      GB_UNROLL
      for (int j = 0; j < features; ++j, ++x, panel += kStep) {
        if (j % 2 == 0) ahead.step();
        const Lanes<T>& feature = *x;
        GB_UNROLL
        for (int k = 0; k < Classes; ++k) {
          Term::add(sum[k], feature, [&](int i) GB_LAMBDA { return panel[i * kPanel + k]; });
        }
      }
    };
    const Lanes<T>* const end = x + (count & ~Index{3});
    while (x != end) add_features(4);
    if (count & 2) add_features(2);
    if (count & 1) add_features(1);
    if (add) {
      GB_UNROLL
      for (int k = 0; k < Classes; ++k) sum[k] += out[k];
    }
    GB_UNROLL
    for (int k = 0; k < Classes; ++k) out[k] = sum[k];
  }

  void score_row(const Block<T>& block, Index row, Index first, Index count, Lanes<T>* out) const {
    using Across = Vec<T, kPanel>;
    for (Index begin = 0; begin < panels_; begin += kRowPanels) {
      const T* panel = packed_.data() + offset(first, count, begin * kPanel);
      T sums[kRowPanels * kPanel];
      with_constant<kRowPanels>(panels_ - begin, [&](auto constant) GB_LAMBDA {
        constexpr int panels = decltype(constant)::value;
        Across sum[panels] = {};
        for (Index j = 0; j < count; ++j) {
          const Across feature = block.x[0][first + j].rows()[row] - Across{};
          GB_UNROLL
          for (int p = 0; p < panels; ++p) {
            const T* step = panel + (p * count + j) * kStep;
            Term::add(sum[p], feature,
                      [&](int i) GB_LAMBDA { return load<Across>(step + i * kPanel); });
          }
        }
        GB_UNROLL
        for (int p = 0; p < panels; ++p) store(sums + p * kPanel, sum[p]);
      });
      const Index end = std::min((begin + kRowPanels) * kPanel, this->shape_.classes);
      for (Index k = begin * kPanel; k < end; ++k) {
        if (first == 0 && row == 0) out[k] = T(0);
        out[k].rows()[row] += sums[k - begin * kPanel];
      }
    }
  }

  Index panels_;
  Index span_;
  Index run_;         // Classes to a run.
  Buffer<T> packed_;  // By span, panel, feature, coefficient, class within the panel.
};

}  // namespace gaussbayes
