#include "../forms/pruned.hpp"

#include <set>

#include "verdict.hpp"

namespace gaussbayes {
namespace {

constexpr Index kRows = kTileRows<double>;
// Where pruning loses, its trials take at most one part in so many of the time.
constexpr Index kTrialShare = 16;

// Takes the first rows, which are whole tiles or all, off a block and its output.
std::pair<Block<double>, Tiles<double>> split(Block<double>& block, Tiles<double>& out,
                                              Index rows) {
  std::pair first(block, out);
  first.first.rows = std::min(rows, block.rows);
  block.first_row += first.first.rows;
  block.rows -= first.first.rows;
  block.x.data = block.x[first.first.tiles()];
  if (block.rows > 0) out.data = out[first.first.tiles()];
  return first;
}

}  // namespace

Pruned::Pruned(Gaussians model, bool insists)
    : model_(std::move(model)), insists_(insists), sieve_(model_) {
  std::set<Code> possible;
  for (Index k = 0; k < model_.count(); ++k) {
    require(model_.bias[k] > -kInfinity<double>, "a bias is NaN or minus infinity");
    require(model_.owners[k] == classes_ || (k > 0 && model_.owners[k] == classes_ - 1),
            "the owners do not count up");
    classes_ = model_.owners[k] + 1;
    if (model_.is_possible(k)) possible.insert(model_.owners[k]);
  }
  possible_classes_ = static_cast<Index>(possible.size());
  require(model_.temperature > 0, "the temperature must be positive");
  require(model_.df == 0 || (model_.df > 0 && model_.power > 0), "the tails must be positive");
  shape_ = model_.distances->shape();
  require(shape_.scratch == 0, "a form that subtracts first cannot be pruned");
  // With more Gaussians, it takes more rows to give each some to work on.
  shape_.pruned_rows = std::max<Index>(384, 12 * model_.count());
}

void Pruned::score(Block<double> block, Tiles<double> out) const {
  if (!block.demand || block.demand->places == 0) return model_.distances->score(block, out);
  const Demand& demand = *block.demand;
  const bool suits = demand.classes == classes_ && demand.places <= possible_classes_;
  if (!suits || !prepare(block, out)) return score_densely(block, out, block.rows);

  Record& record = records_[demand.places > 1 ? 3 : demand.distances ? 2 : demand.least_odds > 0];
  if (record.rest > 0) {
    record.rest -= block.rows;
    return score_densely(block, out, block.rows);
  }
  const Index trial = block.rows / kTrialShare / kRows * kRows, rows = block.rows;
  // A call's first blocks do not trust the record, which is of other rows.
  const bool tries = trial > 0 && (record.share > 0.8 || block.first_row < 2 * rows);
  double share = tries ? score_pruned(block, out, trial) : 0;
  if (share < 1) share = score_pruned(block, out, block.rows);
  score_densely(block, out, block.rows);
  record.share = share;
  if (share >= 1)
    record.rest = static_cast<Index>(share * kTrialShare * double(trial > 0 ? trial : rows));
}

// Prepares the sieve, once as many rows have come as would pay for it. While another thread takes
// a step, this one scores rows. False if the sieve cannot be used.
bool Pruned::prepare(Block<double>& block, Tiles<double>& out) const {
  if (sieve_.is_prepared()) return sieve_.is_usable();
  const Index price = sieve_.price();
  if (block.matrix->rows < price && (rows_unprepared_ += std::max(block.rows, kRows)) < price) {
    return false;
  }
  while (!sieve_.is_prepared() && block.rows > 0 && block.proceed()) {
    if (!sieve_.advance()) score_densely(block, out, kRows);
  }
  return sieve_.is_usable() && block.rows > 0;
}

// In runs that are short enough to stay in cache, and to be interrupted between.
void Pruned::score_densely(Block<double>& block, Tiles<double>& out, Index rows) const {
  for (; rows > 0 && block.proceed(); rows -= 8 * kRows) {
    const auto [part, part_out] = split(block, out, std::min(rows, 8 * kRows));
    model_.distances->score(part, part_out);
  }
}

// Returns its time as a share of the dense time.
double Pruned::score_pruned(Block<double>& block, Tiles<double>& out, Index rows) const {
  const auto [part, part_out] = split(block, out, rows);
  const Findings findings = search(model_, sieve_, part, cutoff_for(model_, *part.demand));
  const double cycles =
      findings.cycles + write_verdict(model_, sieve_.keys(), findings, part, part_out);
  if (insists_) return 0;
  return cycles / (double(busy_rows(rows) * model_.count()) * model_.cycles());
}

}  // namespace gaussbayes
