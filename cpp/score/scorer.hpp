// Scores rows with a packed model: load a block, apply the form, finish each tile.
#pragma once

#include <optional>

#include "certifier.hpp"
#include "epilogue.hpp"
#include "front.hpp"
#include "stage.hpp"

namespace gaussbayes {

template <class T>
class Scorer final : public Stage {
 public:
  // `centre`, one number per feature, is subtracted from every row before the form sees it.
  // With `squares`, the form sees those differences followed by their squares. With a `bound`,
  // which is for float32, a row also fails if that error could spoil its answer. With a `front`,
  // its features take the place of the rows.
  Scorer(FormPtr<T> form, Buffer<T> centre, bool squares, Decision<T> decision,
         std::optional<ErrorBound> bound = {}, std::optional<Front> front = {});

  const Shape& shape() const { return form_->shape(); }

  Index classes() const override { return shape().classes; }
  double cycles_per_row() const override;
  Index block_rows(const Matrix& x) const override;
  Index pruned_rows(const Request& request) const override;
  bool reads_in_place(const Matrix& x) const override;
  void check(const Matrix& x, const Request& request) const override;
  std::unique_ptr<Worker> start(const Matrix& x, const Request& request,
                                std::vector<Index>& failed) const override;

 private:
  class BlockWorker;

  Index loaded_features() const { return form_->reads_sparse() ? 0 : shape().features; }
  Demand demand(const Request& request) const;
  Index entries_per_tile() const;

  FormPtr<T> form_;
  Buffer<T> centre_;
  bool squares_;
  Decision<T> decision_;
  std::optional<ErrorBound> bound_;
  std::optional<Front> front_;
};

extern template class Scorer<float>;
extern template class Scorer<double>;

}  // namespace gaussbayes
