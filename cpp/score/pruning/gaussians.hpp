// The model that is pruned.
#pragma once

#include <vector>

#include "../form.hpp"

namespace gaussbayes {

// The form |A_k (x - mean_k)|^2, one Gaussian at a time.
template <class T>
class Distances : public Form<T> {
 public:
  // Writes one entry for each tile, with the bits that `score` gives.
  virtual void score_one(Index k, Block<T> block, Tiles<T> out) const = 0;
  // Writes the lower triangle of A_k to a d x d matrix.
  virtual void read_whitener(Index k, double* matrix) const = 0;
};

// A class adds up the likelihoods of the Gaussians that it owns, and its deviance is then divided
// by the temperature.
struct Gaussians {
  std::shared_ptr<const Distances<double>> distances;
  Buffer<double> means, bias;
  std::vector<Code> owners;
  Buffer<double> pooled;  // A typical covariance. It guides the search, and changes no answer.
  double temperature = 1;
  double df = 0, power = 0;  // Of Student's t, unless they are 0.

  Index count() const { return distances->shape().classes; }
  Index features() const { return distances->shape().features; }
  // Of one distance in a full tile.
  double cycles() const { return double(features() * (features() + 3)) / (4 * kWidth<double>); }
  bool is_possible(Index k) const { return bias[k] < kInfinity<double>; }

  double deviance(Index k, double distance) const {
    return (df > 0 ? power * std::log1p(distance / df) : distance) + bias[k];
  }
  // The distance that marks a dropped Gaussian. Student's t fails a row for plus infinity.
  double dropped() const { return df > 0 ? -kInfinity<double> : kInfinity<double>; }
};

// A key, stretch distance + shift, is in the order of the deviances and takes no logarithm. It is
// the deviance of a Gaussian, and df exp(deviance / power) under Student's t.
class Keys {
 public:
  explicit Keys(const Gaussians& model) : power_(model.df > 0 ? model.power : 0) {
    for (Index k = 0; k < model.count(); ++k) {
      const double bias = model.is_possible(k) ? model.bias[k] : kNaN<double>;
      stretches_.push_back(power_ > 0 ? std::exp(bias / power_) : 1);
      shifts_.push_back(power_ > 0 ? model.df * stretches_[k] : bias);
      if (model.is_possible(k)) largest_bias_ = std::max(largest_bias_, std::abs(bias));
    }
  }

  // Whether none overflows.
  bool are_sound() const { return power_ == 0 || largest_bias_ < 200 * power_; }
  double largest_bias() const { return largest_bias_; }

  // NaN for an impossible Gaussian.
  double key(Index k, double distance) const { return stretches_[k] * distance + shifts_[k]; }
  double distance(Index k, double key) const { return (key - shifts_[k]) / stretches_[k]; }

  // Takes a key to one whose deviance is a margin above, however the deviances are rounded.
  struct Lag {
    double factor, more;

    double operator()(double key) const { return (key + 0x1p-40 * std::abs(key)) * factor + more; }
  };

  Lag behind(double margin) const {
    if (power_ > 0) return {std::exp(margin / power_), 0};
    return {1, margin + 0x1p-40 * (margin + largest_bias_)};
  }

 private:
  double power_, largest_bias_ = 0;
  std::vector<double> stretches_, shifts_;
};

}  // namespace gaussbayes
