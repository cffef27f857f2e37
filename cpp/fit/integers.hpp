// Pooled moments of 8-bit and 16-bit rows, from exact sums of integer products.
#pragma once

#include "moments.hpp"

namespace gaussbayes {

// As compute_moments with a pooled scatter. Returns false, with `out` in any state, if the sample
// is not of that kind, or too small to gain, or its cells lie too far apart.
bool compute_integer_moments(const Sample& sample, const Execution& execution, Moments out);

}  // namespace gaussbayes
