// Finds, in 16 bits, the Gaussians that may matter to each row of a block.
#pragma once

#include "sieve.hpp"

namespace gaussbayes {

// A Gaussian matters unless its deviance is more than `behind_best` above the row's least, and
// more than `behind_last` above the least of the class in place number `places`.
struct Cutoff {
  Index places;
  double behind_best, behind_last;
};

struct Candidate {
  Code row, gaussian;
  float distance;  // Roughly.
  double error;    // Of its root.
};

struct Findings {
  std::vector<Candidate> candidates;
  std::vector<double> ceilings;      // The others of a row have keys above its ceiling.
  std::vector<Code> unbounded_rows;  // Too long for the bounds. They have no candidates.
  std::vector<Code> nan_rows;        // Nor have these, whose every distance is NaN.
  double cycles = 0;                 // About how long it took.
};

// Ends early if the block's call is abandoned.
Findings search(const Gaussians& model, const Sieve& sieve, const Block<double>& block,
                Cutoff cutoff);

}  // namespace gaussbayes
