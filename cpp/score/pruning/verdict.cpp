#include "verdict.hpp"

namespace gaussbayes {
namespace {

constexpr Index kRows = kTileRows<double>;
constexpr Index kTilesAtOnce = 4;
// In cycles, roughly: to gather a cell, and the rest of the work on a candidate and on a list.
constexpr double kCell = 2, kCandidate = 60, kList = 200;
// Under costs, the dropped Gaussians' odds against the best add up to less than this.
constexpr double kDroppedOdds = 1e-7;
// The same for a mixture's labels, which need only the largest sum of odds.
constexpr double kDroppedShare = 1.0 / 64;
// A sum in float64 does not notice terms of this share.
constexpr double kUnseen = 0x1p-64;

bool compares_sums(const Gaussians& model, const Demand& demand) {
  return model.count() > demand.classes && demand.least_odds == 0 && !demand.costs;
}

// In place of a class.
constexpr Code kSeveral = -1, kNone = -2;

class Verdict {
 public:
  Verdict(const Gaussians& model, const Keys& keys, const Block<double>& block, Tiles<double> out)
      : model_(model),
        keys_(keys),
        block_(block),
        demand_(*block.demand),
        out_(out),
        wanted_(model.count()),
        gathered_(std::min(kTilesAtOnce, block.tiles()) * (model.features() + 1)) {}

  double write(const Findings& findings) {
    const Index count = model_.count();
    for (Index tile = 0; tile < block_.tiles(); ++tile) {
      std::fill_n(out_[tile], count, Lanes<double>(model_.dropped()));
    }
    for (const Code row : findings.nan_rows) {
      for (Index k = 0; k < count; ++k) distance(row, k) = kNaN<double>;
    }
    for (const Code row : findings.unbounded_rows) want_all(row);
    for (const Candidate& found : findings.candidates)
      distance(found.row, found.gaussian) = found.distance;
    const std::vector<Code> winners = find_winners(findings.candidates);
    for (const Candidate& found : findings.candidates) {
      if (winners[found.row] < 0 || demand_.distances) wanted_[found.gaussian].push_back(found.row);
    }
    score_wanted();
    const bool must_know_label = demand_.costs || (demand_.nearest && count > demand_.classes);
    for (Code row = 0; row < block_.rows; ++row) {
      const bool may_tip = winners[row] == kSeveral && compares_sums(model_, demand_);
      if (may_tip || (must_know_label && winners[row] != kNone)) check(row, findings.ceilings[row]);
    }
    score_wanted();
    // The epilogue also works on the lanes that fill up the last tile.
    for (Index row = block_.rows; row % kRows != 0; ++row) distance(row, 0) = 0;
    return cycles_ + kCandidate * double(findings.candidates.size());
  }

 private:
  double& distance(Index row, Index k) { return out_[row / kRows][k].rows()[row % kRows]; }

  // For each row, the class whose rivals cannot show in the answer, if there is one.
  std::vector<Code> find_winners(const std::vector<Candidate>& candidates) {
    std::vector<Code> winners(block_.rows, kNone);
    for (const Candidate& found : candidates) {
      const Code owner = model_.owners[found.gaussian];
      Code& winner = winners[found.row];
      winner = winner == kNone || winner == owner ? owner : kSeveral;
    }
    if (!compares_sums(model_, demand_)) return winners;
    std::vector<double> errors(block_.rows);  // The largest of a deviance.
    for (const auto [row, k, rough, error] : candidates) {
      if (winners[row] != kSeveral) continue;
      const double root = std::sqrt(double{rough}), least = std::max(root - error, 0.0);
      const double steepest = model_.df > 0 ? model_.power / (model_.df + least * least) : 1;
      errors[row] = std::max(errors[row], steepest * error * (2 * root + error));
    }
    for (Code row = 0; row < block_.rows; ++row) {
      if (winners[row] == kSeveral) winners[row] = likeliest(row, errors[row]);
    }
    return winners;
  }

  void want_all(Code row) {
    for (auto& rows : wanted_) rows.push_back(row);
  }

  void score_wanted() {
    const Index d = model_.features();
    const Tiles<double> x{gathered_.data(), d + 1}, result{x.data + d, d + 1};
    for (Index k = 0; k < model_.count(); ++k) {
      const std::vector<Code> rows = std::exchange(wanted_[k], {});
      const Index count = static_cast<Index>(rows.size());
      for (Index first = 0; first < count && block_.proceed(); first += kTilesAtOnce * kRows) {
        Block<double> part = block_;
        part.x = x;
        part.rows = std::min(kTilesAtOnce * kRows, count - first);
        for (Index tile = 0; tile < part.tiles(); ++tile) {
          gather(&rows[first + tile * kRows], part.rows_in(tile), part.is_short(), x[tile]);
        }
        model_.distances->score_one(k, part, result);
        for (Index i = 0; i < part.rows; ++i) {
          distance(rows[first + i], k) = result[i / kRows]->rows()[i % kRows];
        }
        cycles_ +=
            double(busy_rows(part.rows)) * (1.1 * model_.cycles() + kCell * double(d)) + kList;
      }
    }
  }

  // Copies some of the block's rows to a tile, which is filled up unless its block is short.
  void gather(const Code* rows, Index count, bool is_short, Lanes<double>* tile) const {
    const double* sources[kRows];
    for (Index i = 0; i < kRows; ++i) {
      const Index row = rows[std::min(i, count - 1)];
      sources[i] = block_.x[row / kRows]->rows() + row % kRows;
    }
    const auto copy = [&, d = model_.features()](Index lanes) GB_LAMBDA {
      for (Index j = 0; j < d; ++j) {
        GB_UNROLL
        for (Index i = 0; i < lanes; ++i) tile[j].rows()[i] = sources[i][j * kRows];
      }
    };
    is_short ? copy(Block<double>::kShortRows) : copy(kRows);
  }

  bool is_dropped(Index row, Index k) { return distance(row, k) == model_.dropped(); }

  // Finds each class's odds against the best, from the Gaussians that are left. Returns a bound on
  // the rounding in a sum of those odds.
  double find_odds(Code row, double temperature) {
    odds_.assign(demand_.classes, kInfinity<double>);  // Deviances, at first.
    for (Index k = 0; k < model_.count(); ++k) {
      if (is_dropped(row, k)) continue;
      double& sum = odds_[model_.owners[k]];
      const double term = model_.deviance(k, distance(row, k));
      sum = std::min(sum, term) - 2 * std::log1p(std::exp(std::abs(sum - term) / -2));
    }
    const double best = *std::min_element(odds_.begin(), odds_.end());
    double total = 0;
    for (double& odds : odds_) {
      total += odds = odds < kInfinity<double> ? std::exp((best - odds) / (2 * temperature)) : 0;
    }
    const double size = (1 + std::abs(best) + keys_.largest_bias()) / temperature;
    return 0x1p-48 * double(model_.count()) * (1 + size) * total;
  }

  // The label of least `expected_`, or kSeveral unless it leads by more than `doubt`.
  Code clear_choice(double doubt) {
    const auto chosen = std::min_element(expected_.begin(), expected_.end());
    const double least = std::exchange(*chosen, kInfinity<double>);
    const bool is_clear = *std::min_element(expected_.begin(), expected_.end()) - least > doubt;
    return is_clear ? static_cast<Code>(chosen - expected_.begin()) : kSeveral;
  }

  // The likeliest class, unless a dropped Gaussian or this error in the deviances could change it.
  Code likeliest(Code row, double error) {
    const double rounding = find_odds(row, 1);
    expected_.clear();
    for (const double odds : odds_) expected_.push_back(-odds);
    const double dropped = compares_sums(model_, demand_) ? kDroppedShare : 0;
    return clear_choice(dropped - std::expm1(-error) + 2 * rounding);
  }

  // The same for the cheapest label.
  Code cheapest(Code row) {
    const Index classes = demand_.classes;
    const double rounding = find_odds(row, model_.temperature);
    expected_.assign(classes, 0);
    for (Index k = 0; k < classes; ++k) {
      for (Index label = 0; odds_[k] > 0 && label < classes; ++label) {
        expected_[label] += odds_[k] * demand_.costs[k * classes + label];
      }
    }
    return clear_choice(2 * demand_.largest_cost * (kDroppedOdds + rounding) + 1e-300);
  }

  // Asks for every distance if the label is in doubt, or else for those that may be reported.
  void check(Code row, double ceiling) {
    const Code label = demand_.costs ? cheapest(row) : likeliest(row, 0);
    if (label == kSeveral) return want_all(row);
    if (!demand_.nearest) return;
    const auto& owners = model_.owners;
    const auto [first, last] = std::equal_range(owners.begin(), owners.end(), label);
    const Index begin = first - owners.begin(), end = last - owners.begin();
    double nearest = kInfinity<double>;
    for (Index k = begin; k < end; ++k) {
      if (!is_dropped(row, k)) nearest = std::min(nearest, distance(row, k));
    }
    for (Index k = begin; k < end; ++k) {
      if (is_dropped(row, k) && !(keys_.distance(k, ceiling) > nearest)) wanted_[k].push_back(row);
    }
  }

  const Gaussians& model_;
  const Keys& keys_;
  const Block<double>& block_;
  const Demand& demand_;
  const Tiles<double> out_;
  std::vector<std::vector<Code>> wanted_;  // The rows that each Gaussian has yet to score.
  Buffer<Lanes<double>> gathered_;
  std::vector<double> odds_, expected_;
  double cycles_ = 0;
};

}  // namespace

Cutoff cutoff_for(const Gaussians& model, const Demand& demand) {
  const double count = double(model.count()), classes = double(demand.classes);
  const double temperature = model.temperature;
  const auto behind = [](double odds) { return 1 - 2 * std::log(odds); };
  if (compares_sums(model, demand)) return {1, behind(kDroppedShare / count), 0};
  double least_odds = demand.least_odds > 0 ? demand.least_odds : 1;
  if (demand.costs) least_odds = std::min(least_odds, kDroppedOdds / classes);
  if (least_odds == 1) return {1, 0, 0};
  // A density is not tempered.
  const double lag = behind(least_odds) * std::max(temperature, demand.distances ? 1.0 : 0.0);
  if (count == classes) return {demand.places, lag, 0};
  // The classes that are named keep their sums. So do all that count, unless they show only in a
  // total that no temperature raises their share of.
  const bool shows_each = temperature > 1 || (demand.least_odds > 0 && !demand.distances);
  const double unseen = std::min(temperature, 1.0) / count;
  return {demand.places, shows_each ? lag + behind(least_odds * classes / 1024 * unseen) : 0,
          behind(kUnseen * unseen)};
}

double write_verdict(const Gaussians& model, const Keys& keys, const Findings& findings,
                     const Block<double>& block, Tiles<double> out) {
  return Verdict(model, keys, block, out).write(findings);
}

}  // namespace gaussbayes
