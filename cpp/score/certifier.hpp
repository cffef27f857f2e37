// Tells, from a bound on the error of float32 scores, which rows' answers are beyond doubt.
// docs/internals/screens.md proves the tests.
#pragma once

#include "epilogue.hpp"

namespace gaussbayes {

// Each computed deviance s of a row x is within |scales x|^2 + constant + relative |s| of the
// float64 one, with a margin that covers the rounding of the tests themselves.
class ErrorBound {
 public:
  // The scales are for the first `features` of the form's features, which may be none.
  ErrorBound(Index features, const double* scales, double constant, double relative);

  // Lets it measure rows where they lie, as a form with one output reads them.
  void allow_in_place();

  Index features() const { return scales_.size(); }
  bool reads_in_place(Index d) const { return along_rows_ && features() == d; }
  // Lookahead steps per tile.
  Index steps() const { return features(); }

  // Writes each row's |scales x|^2 + constant.
  void measure(const Block<float>& block, Tiles<float> out) const;

  const float* scales() const { return scales_.data(); }
  float constant() const { return constant_; }
  float relative() const { return relative_; }

 private:
  Buffer<float> scales_;
  FormPtr<float> along_rows_;
  float constant_, relative_;
};

class Certifier {
 public:
  Certifier(const ErrorBound& bound, const Decision<float>& decision, const Request& request,
            std::vector<Index>& failed);

  // Returns whether that was all there is to do: labels alone are written here, and their doubtful
  // rows noted as failed. Otherwise doubtful rows get a NaN score, which the epilogue fails.
  bool settle(Block<float> block, Tiles<float> scores);

 private:
  using L = Lanes<float>;
  struct Tile;

  Tile read(L* scores, const L& size, Lookahead& ahead) const;
  L sole_best(const Tile& tile) const;
  L sole_cheapest(const Tile& tile, L* odds) const;
  L distinct_top(const Tile& tile, Index places) const;
  L precise_enough(const Tile& tile) const;
  void write_labels(const Block<float>& block, Tiles<float> scores, Tiles<float> sizes);
  void spoil_doubtful(const Block<float>& block, Tiles<float> scores, Tiles<float> sizes) const;

  const ErrorBound& bound_;
  const Decision<float>& decision_;
  const Request& request_;
  const Index classes_;
  std::vector<Index>& failed_;
  const LabelWriter labels_;
};

}  // namespace gaussbayes
