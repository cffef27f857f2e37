#include "certifier.hpp"

#include "forms/dot.hpp"

namespace gaussbayes {
namespace {

constexpr float kRoundoff = 0x1p-24f;
// Beyond this error, the bound no longer rules out an overflow.
constexpr float kLargestError = 0x1p40f;
// A class this far behind the best has a probability below one roundoff.
constexpr float kNegligible = 40;
// The errors in a deviance and in a probability that float32 values may have.
constexpr float kDevianceError = 0.125f, kProbabilityError = 1e-3f;
// exp(e) - 1 < kGrowth e, and exp(e) < kGrowth, for e up to kDevianceError.
constexpr float kGrowth = 1.14f;
// What a test gives for a doubtful row, in place of a class.
constexpr float kDoubtful = -1;

}  // namespace

ErrorBound::ErrorBound(Index features, const double* scales, double constant, double relative)
    : scales_(Buffer<float>::copy_of(scales, features)),
      constant_(static_cast<float>(constant)),
      relative_(static_cast<float>(relative)) {}

void ErrorBound::allow_in_place() {
  const std::vector<double> scales(scales_.data(), scales_.data() + features());
  if (!scales.empty()) along_rows_ = std::make_shared<Dot<float, true>>(features(), scales.data());
}

void ErrorBound::measure(const Block<float>& block, Tiles<float> out) const {
  const Index d = features(), tiles = block.tiles();
  if (along_rows_) {
    along_rows_->score(block, out);
    for (Index tile = 0; tile < tiles; ++tile) *out[tile] += constant_;
    return;
  }
  const float* const scales = scales_.data();
  Lookahead ahead = *block.ahead;
  for (Index tile = 0; tile < tiles; ++tile) {
    const Lanes<float>* const x = block.x[tile];
    const auto add = [&](Lanes<float>& sum, Index j) GB_LAMBDA {
      ahead.step();
      const Lanes<float> term = x[j] * scales[j];
      sum = add_product(sum, term, term);
    };
    Lanes<float> even = constant_, odd = 0.0f;
    for (Index j = 0; j + 1 < d; j += 2) add(even, j), add(odd, j + 1);
    if (d % 2) add(even, d - 1);
    *out[tile] = even + odd;
  }
  *block.ahead = ahead;
}

struct Certifier::Tile {
  const L* scores;
  const float* bias;
  L best;
  L error;  // Of the deviances near the best; NaN if the row is beyond the bound.

  GB_INLINE L deviance(Index k) const { return scores[k] + bias[k]; }
  GB_INLINE L odds(Index k) const { return exp_nonpositive((best - deviance(k)) * 0.5f); }
};

Certifier::Certifier(const ErrorBound& bound, const Decision<float>& decision,
                     const Request& request, std::vector<Index>& failed)
    : bound_(bound),
      decision_(decision),
      request_(request),
      classes_(decision.bias.size()),
      failed_(failed),
      labels_(request, classes_) {}

GB_INLINE Certifier::Tile Certifier::read(L* scores, const L& size, Lookahead& ahead) const {
  const float* const bias = decision_.bias.data();
  L best = scores[0] + bias[0];
  ahead.step();
  for (Index k = 1; k < classes_; ++k) {
    ahead.step();
    best = min(best, scores[k] + bias[k]);
  }
  const L error = size + abs(best) * bound_.relative();
  return {scores, bias, best, if_less(error, kLargestError, error, kNaN<float>)};
}

// The class that alone comes within two errors of the best. Each that does adds K + k to a tally.
GB_INLINE Lanes<float> Certifier::sole_best(const Tile& tile) const {
  const L reach = tile.best + tile.error * 2.0f;
  const auto classes = static_cast<float>(classes_);
  L tally = -classes, entry = classes;
  for (Index k = 0; k < classes_; ++k, entry += 1.0f) {
    tally += L::map([](Vec<float> deviance, Vec<float> limit, Vec<float> value)
                        GB_LAMBDA { return deviance <= limit ? value : Vec<float>{}; },
                    tile.deviance(k), reach, entry);
  }
  return if_less(tally, classes, tally, kDoubtful);
}

// The class whose expected cost is the least by more than the error of two of them.
Lanes<float> Certifier::sole_cheapest(const Tile& tile, L* odds) const {
  L total = 0.0f;
  for (Index k = 0; k < classes_; ++k) total += odds[k] = tile.odds(k);
  L least = kInfinity<float>, second = kInfinity<float>, chosen = kDoubtful;
  for (Index predicted = 0; predicted < classes_; ++predicted) {
    L cost = 0.0f;
    for (Index k = 0; k < classes_; ++k) {
      cost += odds[k] * decision_.costs[k * classes_ + predicted];
    }
    second = min(second, if_less(cost, least, least, cost));
    chosen = if_less(cost, least, decision_.numbers[predicted], chosen);
    least = min(cost, least);
  }
  // No cost is above 1 in size, and the odds are off by half of the deviance's error.
  const L error = tile.error + kNegligible * bound_.relative();
  const L doubt = total * (error * kGrowth + static_cast<float>(6 * classes_ + 128) * kRoundoff);
  return if_less(error, kDevianceError, if_less(doubt, second - least, chosen, kDoubtful),
                 kDoubtful);
}

// 0 if each of the best classes leads all that follow by more than two errors.
Lanes<float> Certifier::distinct_top(const Tile& tile, Index places) const {
  L current = tile.best, verdict = 0.0f;
  for (Index place = 0; place < places; ++place) {
    const L reach = current + (tile.error + (current - tile.best) * bound_.relative()) * 2.0f;
    L ahead = static_cast<float>(classes_);
    current = kInfinity<float>;
    for (Index k = 0; k < classes_; ++k) {
      const L deviance = tile.deviance(k);
      ahead += if_less(reach, deviance, -1.0f, 0.0f);
      current = min(current, if_less(reach, deviance, deviance, kInfinity<float>));
    }
    verdict = if_equal(ahead, static_cast<float>(place + 1), verdict, kDoubtful);
  }
  return verdict;
}

// 0 if every probability is within its promise. An error e moves a probability p by e p (1 - p),
// so a row that leaves little to the other classes can afford more.
GB_INLINE Lanes<float> Certifier::precise_enough(const Tile& tile) const {
  const float allowed = kProbabilityError - static_cast<float>(2 * classes_ + 64) * kRoundoff;
  const L error = tile.error + kNegligible * bound_.relative();
  if (request_.epilogue == Epilogue::raw || request_.epilogue == Epilogue::log_density) {
    return if_less(error, kDevianceError, 0.0f, kDoubtful);  // These show no probability.
  }
  if (error.all_below(4 * allowed)) return 0.0f;
  L total = 0.0f;
  for (Index k = 0; k < classes_; ++k) total += tile.odds(k);
  const L slope = min(L(0.25f), (total - 1.0f) * kGrowth);
  const L verdict =
      if_less(error, kDevianceError, if_less(error * slope, allowed, 0.0f, kDoubtful), kDoubtful);
  return if_less(error, 4 * allowed, 0.0f, verdict);
}

void Certifier::write_labels(const Block<float>& block, Tiles<float> scores, Tiles<float> sizes) {
  Lookahead ahead = *block.ahead;
  for (Index at = 0, tiles = block.tiles(); at < tiles; ++at) {
    const RowRange rows{block.first_row + at * kTileRows<float>, block.rows_in(at)};
    const Tile tile = read(scores[at], *sizes[at], ahead);
    L chosen = decision_.costs.empty() ? sole_best(tile) : sole_cheapest(Tile(tile), block.scratch);
    if (!(L(0.0f) - chosen).all_below(0.5f)) {
      const L marked = chosen;
      for (Index i = 0; i < rows.count; ++i) {
        if (marked.rows()[i] < 0) failed_.push_back(rows.first + i);
      }
      chosen = if_less(chosen, 0.0f, 0.0f, chosen);
    }
    labels_.store(rows, 0, chosen);
  }
  *block.ahead = ahead;
}

void Certifier::spoil_doubtful(const Block<float>& block, Tiles<float> scores,
                               Tiles<float> sizes) const {
  Lookahead unused{reinterpret_cast<std::uintptr_t>(scores.data), 0};
  for (Index at = 0, tiles = block.tiles(); at < tiles; ++at) {
    const Tile tile = read(scores[at], *sizes[at], unused);
    L verdict = precise_enough(tile);
    if (request_.epilogue == Epilogue::top_k) {
      verdict = min(verdict, distinct_top(tile, request_.labels.cols));
    } else if (request_.epilogue == Epilogue::classify) {
      verdict = min(verdict,
                    decision_.costs.empty() ? sole_best(tile) : sole_cheapest(tile, block.scratch));
    }
    *scores[at] = if_less(verdict, 0.0f, kNaN<float>, *scores[at]);
  }
}

bool Certifier::settle(Block<float> block, Tiles<float> scores) {
  const Tiles<float> sizes = block.take_scratch(1);
  bound_.measure(block, sizes);
  const bool labels_alone = request_.epilogue == Epilogue::labels;
  labels_alone ? write_labels(block, scores, sizes) : spoil_doubtful(block, scores, sizes);
  return labels_alone;
}

}  // namespace gaussbayes
