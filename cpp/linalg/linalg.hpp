// Dense algebra on the model's own matrices, all in C order. The only user of Eigen.
#pragma once

#include "../threads/parallel.hpp"

namespace gaussbayes {

// For each of `count` symmetric d x d matrices S = L L', writes the lower triangular inverse of L.
// Its diagonal holds the reciprocal pivots. Where S has no such factor, the result is all NaN.
void invert_cholesky(const double* matrices, Index count, Index d, const Execution& execution,
                     double* out);

// out (rows x cols) = left (rows x inner) right (inner x cols).
void multiply(const double* left, const double* right, Index rows, Index inner, Index cols,
              const Execution& execution, double* out);

}  // namespace gaussbayes
