// Turns what the search found into scores that give the answer of dense scoring, bit for bit.
#pragma once

#include "search.hpp"

namespace gaussbayes {

Cutoff cutoff_for(const Gaussians& model, const Demand& demand);

// Marks the Gaussians that were dropped. The others get their float64 distance, unless the answer
// is the same for any. Returns about how many cycles this took.
double write_verdict(const Gaussians& model, const Keys& keys, const Findings& findings,
                     const Block<double>& block, Tiles<double> out);

// The rows that the float64 kernels are busy for, when they score so many.
inline Index busy_rows(Index rows) {
  return rows <= 3 ? std::min(4 * rows, kTileRows<double>) : round_up(rows, kTileRows<double>);
}

}  // namespace gaussbayes
