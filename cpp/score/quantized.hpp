// The labels of a linear model, from products of 8-bit integers.
//
// Those give each class an interval. A row whose best class overlaps no other is done. Otherwise
// the few that overlap are scored again from float32 weights, and the row fails if they are still
// too close. docs/internals/screens.md proves the intervals.
#pragma once

#include <optional>

#include "../simd/integers.hpp"
#include "certifier.hpp"
#include "front.hpp"
#include "stage.hpp"

namespace gaussbayes {

class Quantized final : public Stage {
 public:
  struct Model {
    Index classes;
    const double* weights;  // classes x features
    const double* bias;
    const double* scales;  // What each feature is multiplied by before it is rounded.
  };

  // `bound` is that of the scores from float32 features and weights, with four additions to a term.
  // The other arguments are as for a Scorer.
  Quantized(const Model& model, Buffer<float> centre, bool squares, ErrorBound bound,
            std::optional<Front> front = {});

  Index classes() const override { return intervals_.size(); }
  double cycles_per_row() const override;
  Index block_rows(const Matrix& x) const override;
  Index fewest_rows() const override { return 3; }
  void check(const Matrix& x, const Request& request) const override;
  std::unique_ptr<Worker> start(const Matrix& x, const Request& request,
                                std::vector<Index>& failed) const override;

 private:
  class BlockWorker;

  // A class's deviance is between product + low - error and product + high + error, where the
  // product is in `unit`s, and the error is per_length |row| + per_residual |row - rounded row|.
  struct Interval {
    float unit, low, high, per_length, per_residual;
  };

  void round_weights(Index k, const std::vector<double>& weights, double bias);

  const bool vnni_;
  const Index features_;
  const Index words_;  // To a row, of four features each.
  const Index span_;   // Words that are summed before the sums are widened.
  const Index panel_;  // Classes that the kernel takes at once.
  const Index panel_words_;
  const Buffer<float> centre_;
  const ErrorBound bound_;
  const std::optional<Front> front_;
  Buffer<float> scales_, errors_;  // The model's scales and the bound's, in whole words.
  Buffer<float> weights_;          // By class, for the second scoring.
  Buffer<Word> packed_;  // By panel, span, word and class. A span begins with its sums' start.
  Buffer<Interval> intervals_;
  float widest_ = 0;  // The largest per_residual.
};

}  // namespace gaussbayes
