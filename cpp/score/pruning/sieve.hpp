// A float32 copy of some Gaussians, with error bounds that docs/internals/pruning.md proves.
#pragma once

#include <atomic>

#include "gaussians.hpp"
#include "strips.hpp"

namespace gaussbayes {

// It is prepared in steps, by whichever threads come by, and none ever waits for another.
class Sieve {
 public:
  // The bounds hold for rows y = scales x up to this length.
  static constexpr double kLongestRow = 1e9;
  // Beyond this width a step of d^3 operations would keep Ctrl-C waiting.
  static constexpr Index kWidestFactored = 1536;

  struct Factor {
    Strips whitener;
    // The root of its sum of squares is within error(|y|) of that of the float64 distance, and
    // the root of a partial sum is no further above it.
    double slope, constant;

    double error(double length) const { return slope * length + constant; }
  };

  // If it `rotates`, the directions in which rows vary most come first, so that sums grow early.
  Sieve(const Gaussians& model, bool rotates);

  // Takes a step. False if none can be taken now.
  bool advance();
  bool is_prepared() const { return done_ == steps(); }
  // Whether it is prepared, and float32 holds the model.
  bool is_usable() const { return is_prepared() && sound_; }

  const double* scales() const { return scales_.data(); }
  // A linear model whose least outputs are the likely winners.
  const Strips& guide() const { return guide_; }
  // It follows the guide. Null if there is none.
  const Strips* rotation() const { return rotates_ ? &rotation_ : nullptr; }
  const Factor& factor(Index k) const { return factors_[k]; }

 private:
  // Steps that go one after the other, before that of each Gaussian.
  Index first_steps() const { return rotates_ ? 6 : 1; }
  Index steps() const { return first_steps() + model_.count(); }

  void take_step(Index step);
  void find_scales();
  void find_guide();
  void start_basis();
  void finish_basis();
  void find_factor(Index k);

  const Gaussians& model_;
  const bool rotates_;
  const Index d_;
  std::atomic<Index> begun_{0}, done_{0};
  std::atomic<bool> sound_{true};

  std::vector<double> scales_, means_;  // The means are scaled.
  std::vector<double> spread_, basis_;  // d x d. The basis is in the rows.
  double basis_defect_ = 0;             // At least |basis' basis - I|.
  double rotation_gain_ = 0;            // At least the norm of the basis's magnitudes.
  Strips guide_, rotation_;
  std::vector<Factor> factors_;
};

}  // namespace gaussbayes
