// A 16-bit copy of some Gaussians, with bounds on its errors that docs/internals/pruning.md proves.
#pragma once

#include <atomic>

#include "gaussians.hpp"
#include "strips.hpp"

namespace gaussbayes {

// It is prepared in steps, by whichever threads come by, and none ever waits for another.
class Sieve {
 public:
  explicit Sieve(const Gaussians& model);

  // About how many rows could be scored densely in the time that all steps take.
  Index price() const;
  // Takes a step. False if none can be taken now.
  bool advance();
  bool is_prepared() const { return done_ > count_; }
  // Whether it is prepared, and its bounds hold for the model.
  bool is_usable() const { return is_prepared() && sound_; }

  // Scales and rounds a row, which it overwrites. Returns the `reach` that `error` takes, or else
  // infinity if the row is too long for the bounds, and NaN if it holds one.
  double round(double* row, RoundedRows& rows, Index i) const;

  const Keys& keys() const { return keys_; }
  // A linear model whose least outputs are the likely winners.
  const Strips& guide() const { return guide_; }
  const Strips& whitener(Index k) const { return whiteners_[k]; }
  // Output k is one whitened coordinate of Gaussian k, which points to the mean of the `guess`.
  // Null where they would take too much memory.
  const Strips* tangents(Index guess) const { return has_tangents_ ? &tangents_[guess] : nullptr; }

  // The root of a whitener's sum of squares is within this of that of the float64 distance.
  // Neither the root of a partial sum nor a tangent is further above it.
  double error(Index k, double reach) const { return slopes_[k] * reach + constants_[k]; }

 private:
  void find_scales();
  void find_guide();
  void find_whitener(Index k);
  double find_tangents(Index k, const double* whitener);

  const Gaussians& model_;
  const Index count_, d_;
  const bool has_tangents_;
  const double usual_error_;  // Of a rounded row, as a share of its length.
  const Keys keys_;
  std::atomic<Index> begun_{0}, done_{0};
  std::atomic<bool> sound_;

  std::vector<double> scales_, means_;  // The means are scaled.
  RoundedRows rounded_means_;
  Strips guide_;
  std::vector<Strips> whiteners_, tangents_;
  std::vector<double> slopes_, constants_;
};

}  // namespace gaussbayes
