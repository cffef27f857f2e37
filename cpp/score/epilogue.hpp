// Epilogues turn a tile's scores into the answer while they are still in cache.
#pragma once

#include <vector>

#include "../simd/math.hpp"
#include "form.hpp"
#include "ranking.hpp"
#include "store.hpp"

namespace gaussbayes {

// The part of a model that follows the form: log joint = offset - (form + bias) / 2.
template <class T>
struct Decision {
  Buffer<T> bias;
  T offset = 0;
  Buffer<T> costs;      // classes x classes, [true, predicted]; or empty.
  T temperature = 1;    // The log joint has been divided by it. Log densities undo that.
  Buffer<T> numbers{};  // 0, 1, ...: loading a class's number is quicker than converting it.
};

template <class T>
class TileEpilogue {
 public:
  // Classes with less than `least_odds` against the best are left out of sums, and have the
  // probability 0 among all classes'. A row then gets the same bits whether or not they are pruned.
  TileEpilogue(const Decision<T>& decision, const Request& request, std::vector<Index>& failed,
               double least_odds = 0)
      : decision_(decision),
        request_(request),
        classes_(decision.bias.size()),
        least_odds_(T(least_odds)),
        failed_(failed),
        labels_(request, classes_) {}

  // Entries of scratch that `finish` needs.
  static Index scratch(Index classes) { return 2 * classes; }

  // `scores` is the form's output, which this may overwrite.
  void finish(const Block<T>& block, Tiles<T> scores) {
    switch (request_.epilogue) {
      case Epilogue::labels:
        return each_tile<&TileEpilogue::labels>(block, scores);
      case Epilogue::probabilities:
        return each_tile<&TileEpilogue::probabilities>(block, scores);
      case Epilogue::log_probabilities:
        return each_tile<&TileEpilogue::log_probabilities>(block, scores);
      case Epilogue::log_joint:
        return each_tile<&TileEpilogue::log_joint>(block, scores);
      case Epilogue::margin:
        return each_tile<&TileEpilogue::margin>(block, scores);
      case Epilogue::log_density:
        return each_tile<&TileEpilogue::log_density>(block, scores);
      case Epilogue::raw:
        return each_tile<&TileEpilogue::raw>(block, scores);
      case Epilogue::classify:
        return each_tile<&TileEpilogue::classify>(block, scores);
      case Epilogue::top_k:
        return each_tile<&TileEpilogue::top_k>(block, scores);
    }
  }

 private:
  using L = Lanes<T>;

  template <void (TileEpilogue::*Finish)()>
  __attribute__((noinline, flatten)) void each_tile(const Block<T>& block, Tiles<T> scores) {
    odds_ = block.scratch;
    ahead_ = block.ahead;
    for (Index tile = 0, tiles = block.tiles(); tile < tiles; ++tile) {
      rows_ = {block.first_row + tile * kTileRows<T>, block.rows_in(tile)};
      scores_ = scores[tile];
      distances_ = block.nearest.data ? block.nearest[tile] : scores_;
      (this->*Finish)();
    }
  }

  struct Best {
    L deviance = kInfinity<T>;
    L index = T(0);

    // Ties go to the earlier class.
    GB_INLINE void consider(const L& candidate, const L& k) {
      index = if_less(candidate, deviance, k, index);
      deviance = min(candidate, deviance);
    }
  };

  GB_INLINE L deviance(Index k) const { return scores_[k] + decision_.bias[k]; }

  // Notes the rows whose `size` is NaN or not below `limit`.
  GB_INLINE void check(const L& size, T limit) {
    if (!size.all_below(limit)) note_failures(size, limit);
  }

  __attribute__((noinline, cold)) void note_failures(L size, T limit) {
    for (Index i = 0; i < rows_.count; ++i) {
      if (!(size.rows()[i] < limit)) failed_.push_back(rows_.first + i);
    }
  }

  // Finds the likeliest class. This is also the check on X, at no cost per cell: NaN or infinity
  // in a row leaves none of its scores finite.
  GB_INLINE Best find_best() {
    Best best{deviance(0), T(0)};
    L total = best.deviance;
    Lookahead ahead = *ahead_;
    ahead.step();
    for (Index k = 1; k < classes_; ++k) {
      ahead.step();
      const L candidate = deviance(k);
      best.consider(candidate, decision_.numbers[k]);
      total += candidate;
    }
    *ahead_ = ahead;
    check(if_equal(total, total, abs(best.deviance), kNaN<T>), kInfinity<T>);
    return best;
  }

  GB_INLINE L log_odds(Index k, const Best& best) const {
    return (best.deviance - deviance(k)) * T(0.5);
  }

  // Fills odds_ with each class's odds against the best, and returns their sum.
  GB_INLINE L find_odds(const Best& best) {
    L total = T(0);
    for (Index k = 0; k < classes_; ++k) {
      total += odds_[k] = exp_nonpositive(log_odds(k, best));
    }
    if (least_odds_ == 0) return total;
    total = T(0);
    for (Index k = 0; k < classes_; ++k) total += counted_odds(k);
    return total;
  }

  GB_INLINE L counted_odds(Index k) const { return if_less(odds_[k], least_odds_, T(0), odds_[k]); }

  GB_INLINE L density(const Best& best, const L& total_odds) const {
    if (decision_.temperature != 1) return untempered_density(best);
    return log_one_plus(total_odds - T(1)) - best.deviance * T(0.5) + decision_.offset;
  }

  L untempered_density(const Best& best) const {
    L total = T(0);
    for (Index k = 0; k < classes_; ++k) {
      const L odds = exp_nonpositive(log_odds(k, best) * decision_.temperature);
      total += if_less(odds, least_odds_, T(0), odds);
    }
    const L log_best = best.deviance * T(-0.5) + decision_.offset;
    return log_one_plus(total - T(1)) + log_best * decision_.temperature;
  }

  // The class of least expected cost, from odds_.
  L cheapest() const {
    Best best;
    for (Index predicted = 0; predicted < classes_; ++predicted) {
      L cost = T(0);
      for (Index k = 0; k < classes_; ++k) {
        cost += odds_[k] * decision_.costs[k * classes_ + predicted];
      }
      best.consider(cost, T(predicted));
    }
    return best.index;
  }

  void labels() {
    const Best best = find_best();
    if (decision_.costs.empty()) return labels_.store(rows_, 0, best.index);
    find_odds(best);
    labels_.store(rows_, 0, cheapest());
  }

  void probabilities() {
    const L scale = L(T(1)) / find_odds(find_best());
    for (Index k = 0; least_odds_ > 0 && k < classes_; ++k) odds_[k] = counted_odds(k);
    for (Index k = 0; k < classes_; ++k) odds_[k] = odds_[k] * scale;
    store_values(request_.values, rows_, odds_);
  }

  void log_probabilities() {
    const Best best = find_best();
    // Summed without the best class's 1, which would swallow a small rest.
    L rest = T(0);
    for (Index k = 0; k < classes_; ++k) {
      scores_[k] = log_odds(k, best);
      rest += if_equal(best.index, T(k), T(0), exp_nonpositive(scores_[k]));
    }
    // A float32 probability that rounds to 1 has the logarithm 0.
    if (request_.values.item_size == kSizeOf<float>) rest = if_less(T(0x1p-24), rest, rest, T(0));
    const L log_total = log_one_plus(rest);
    for (Index k = 0; k < classes_; ++k) scores_[k] = scores_[k] - log_total;
    store_values(request_.values, rows_, scores_);
  }

  void log_joint() {
    find_best();
    for (Index k = 0; k < classes_; ++k) scores_[k] = deviance(k) * T(-0.5) + decision_.offset;
    store_values(request_.values, rows_, scores_);
  }

  void margin() {
    find_best();
    const L difference = (deviance(0) - deviance(1)) * T(0.5);
    store_values(request_.values, rows_, &difference);
  }

  void log_density() {
    const Best best = find_best();
    const L value = density(best, find_odds(best));
    store_values(request_.values, rows_, &value);
  }

  void raw() {
    L zero = T(0);
    for (Index k = 0; k < classes_; ++k) zero += scores_[k] * T(0);
    check(zero, T(1));
    store_values(request_.values, rows_, scores_);
  }

  void classify() {
    const Best best = find_best();
    const L total = find_odds(best);
    const L chosen = decision_.costs.empty() ? best.index : cheapest();
    L odds = T(0), distance = T(0);
    for (Index k = 0; k < classes_; ++k) {
      odds = if_equal(chosen, T(k), odds_[k], odds);
      distance = if_equal(chosen, T(k), distances_[k], distance);
    }
    const L values[] = {odds / total, distance, density(best, total)};
    labels_.store(rows_, 0, chosen);
    store_values(request_.values, rows_, values);
  }

  void top_k() {
    const Best overall = find_best();
    const L scale = L(T(1)) / find_odds(overall);
    L* const probabilities = odds_ + classes_;
    // Infinity marks the classes that are taken, so an impossible one has to rank before it.
    for (Index k = 0; k < classes_; ++k) {
      scores_[k] = min(deviance(k), L(std::numeric_limits<T>::max()));
    }
    const bool sorts = request_.labels.cols > kMostSelected;
    if (sorts) sort_classes(overall);
    for (Index place = 0; place < request_.labels.cols; ++place) {
      const L index = sorts ? scores_[place] : take_best();
      labels_.store(rows_, place, index);
      for (Index i = 0; i < kTileRows<T>; ++i) {
        const auto k = static_cast<Index>(index.rows()[i]);
        probabilities[place].rows()[i] = odds_[k].rows()[i] * scale.rows()[i];
      }
    }
    store_values(request_.values, rows_, probabilities);
  }

  // The best class that is left in scores_.
  GB_INLINE L take_best() {
    Best best;
    for (Index k = 0; k < classes_; ++k) best.consider(scores_[k], decision_.numbers[k]);
    const L index = best.index;
    for (Index i = 0; i < kTileRows<T>; ++i) {
      scores_[static_cast<Index>(index.rows()[i])].rows()[i] = kInfinity<T>;
    }
    return index;
  }

  // Replaces each row's scores_ by its classes, the best first.
  __attribute__((noinline)) void sort_classes(const Best& best) {
    for (Index i = 0; i < kTileRows<T>; ++i) {
      if (i < rows_.count) {
        ranking_.sort(classes_, best.deviance.rows()[i],
                      [&](Index k) { return scores_[k].rows()[i]; });
      }
      for (Index place = 0; place < request_.labels.cols; ++place) {
        scores_[place].rows()[i] = T(ranking_[place]);
      }
    }
  }

  // Up to this many places, a pass over the classes for each is quicker than sorting.
  static constexpr Index kMostSelected = 64;

  const Decision<T>& decision_;
  const Request& request_;
  const Index classes_;
  const T least_odds_;
  std::vector<Index>& failed_;
  const LabelWriter labels_;
  Ranking ranking_;
  Lookahead* ahead_ = nullptr;
  RowRange rows_{};
  L* scores_ = nullptr;
  const L* distances_ = nullptr;
  L* odds_ = nullptr;
};

}  // namespace gaussbayes
