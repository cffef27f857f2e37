// How much of a row's scores the epilogue looks at, which tells a pruned form what it may skip.
#pragma once

#include <cmath>

#include "request.hpp"

namespace gaussbayes {

struct Demand {
  Index classes = 0;
  Index places = 0;  // So many of the likeliest classes are named. 0 demands every score.
  // Classes with lower odds against the best are left out of sums. 0 if there are no sums.
  double least_odds = 0;
  bool distances = false;         // Whether it matters what a class scores that has no rival.
  bool nearest = false;           // Whether the least distance in the label's class is reported.
  const double* costs = nullptr;  // As in Decision, if they decide the label.
  double largest_cost = 0;
};

// Together, the classes that are left out weigh less than a rounding of the output.
inline Demand demand_of(const Request& request, Index classes, const double* costs) {
  const bool single = request.values.item_size == kSizeOf<float>;
  const double least_odds = (single ? 0x1p-25 : 0x1p-54) / static_cast<double>(classes);
  const auto with_costs = [&](Demand demand) {
    for (Index at = 0; costs && at < classes * classes; ++at) {
      demand.largest_cost = std::max(demand.largest_cost, std::abs(costs[at]));
    }
    demand.costs = costs;
    return demand;
  };
  switch (request.epilogue) {
    case Epilogue::labels:
      return with_costs({classes, 1});
    case Epilogue::probabilities:
      return {classes, 1, least_odds};
    case Epilogue::log_density:
      return {classes, 1, least_odds, true};
    case Epilogue::classify:
      return with_costs({classes, 1, least_odds, true, true});
    case Epilogue::top_k:
      return {classes, request.labels.cols, least_odds};
    default:
      return {};
  }
}

}  // namespace gaussbayes
