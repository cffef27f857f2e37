// The triangular form, less the Gaussians that cannot change a block's answers.
//
// Whether and how it prunes follows from what that has cost so far. No answer depends on it.
#pragma once

#include "../pruning/sieve.hpp"

namespace gaussbayes {

class Pruned final : public Form<double> {
 public:
  // If it `insists`, it prunes also where that is slower.
  Pruned(Gaussians model, bool insists);

  void score(Block<double> block, Tiles<double> out) const override;

 private:
  // What pruning has lately cost for one kind of demand, as a share of the dense cost.
  struct Record {
    std::atomic<double> share{0};
    std::atomic<Index> rest{0};  // The rows to score densely before the next trial.
  };

  bool prepare(Block<double>& block, Tiles<double>& out) const;
  void score_densely(Block<double>& block, Tiles<double>& out, Index rows) const;
  double score_pruned(Block<double>& block, Tiles<double>& out, Index rows) const;

  const Gaussians model_;
  const bool insists_;
  Index classes_ = 0, possible_classes_;
  mutable Sieve sieve_;
  mutable std::atomic<Index> rows_unprepared_{0};
  mutable Record records_[4];
};

}  // namespace gaussbayes
