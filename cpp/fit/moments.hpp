// Per-class weights, means and centred scatter, in one pass over the rows.
#pragma once

#include "../data/matrix.hpp"
#include "../threads/parallel.hpp"

namespace gaussbayes {

enum class Scatter {
  diagonal,  // classes x d
  pooled,    // d x d, summed over the classes
  full,      // classes x d x d
};

struct Moments {
  double* weights;
  double* means;  // classes x d; 0 for a class without weight.
  double* scatter;
};

// A feature that is constant in a class gets that value as its mean, and a scatter of exactly 0.
// NaN or infinity in a row leaves some of the output not finite.
void compute_moments(const Sample& sample, Scatter kind, const Execution& execution, Moments out);

// Diagonal moments of the cells that are not NaN. `out` is four tables of classes x d: the weights,
// the numbers of cells that have weight, the means and the scatter.
void compute_column_moments(const Sample& sample, const Execution& execution, double* out);

// For each class, the weighted sum of |(x - mean) * scale|^4, which Ledoit-Wolf shrinkage needs.
// `means` and `scales` are classes x d.
void sum_fourth_powers(const Sample& sample, const double* means, const double* scales,
                       const Execution& execution, double* out);

}  // namespace gaussbayes
