#include "screen.hpp"

#include <cstring>

#include "../simd/sizes.hpp"

namespace gaussbayes {
namespace {

// A screen that has lost time rests until the loss is this share of the work done without it.
constexpr double kAffordableLoss = 0.02;
// Savings are remembered for this many rows, after which the rows may be of another kind.
constexpr double kRememberedRows = 256;
// What it takes to round a float64 cell to float32, and to count it in the bound.
constexpr double kNarrowingCycles = 0.7;
// A call that takes less than this does not repay starting a screen.
constexpr double kStartCycles = 3000;
// The order of more classes than this is nearly always in doubt.
constexpr Index kMostPlaces = 32;

// Outputs of the same kind for a few rows.
class SpareOutput {
 public:
  SpareOutput(const Output& real, Index rows)
      : real_(real), bytes_(rows * real.cols * real.item_size) {}

  Output view() {
    return {bytes_.data(), real_.cols, real_.cols * real_.item_size, real_.item_size,
            real_.item_size};
  }

  void copy_row(Index from, Index to) {
    const Output spare = view();
    const bool adjoin = real_.col_stride == real_.item_size && real_.cols > 0;
    if (adjoin) std::memcpy(real_.at(to, 0), spare.at(from, 0), spare.row_stride);
    for (Index j = 0; !adjoin && j < real_.cols; ++j) {
      std::memcpy(real_.at(to, j), spare.at(from, j), real_.item_size);
    }
  }

 private:
  const Output real_;
  Buffer<char> bytes_;
};

// Gathers scattered rows, and has a stage score them once they fill its tiles. What that fails
// is gathered for the next stage in turn.
class Rescorer {
 public:
  using Stages = std::vector<StagePtr>::const_iterator;

  Rescorer(Stages first, Stages last, const Matrix& x, const Request& request,
           std::vector<Index>& failed)
      : later_(first + 1),
        last_(last),
        x_(x),
        real_request_(request),
        failed_(failed),
        capacity_(capacity(x, request)),
        cells_(capacity_ * x.cols),
        values_(request.values, capacity_),
        labels_(request.labels, capacity_),
        request_(request) {
    gathered_.rows = capacity_;
    gathered_.cols = x.cols;
    gathered_.col_stride = kSizeOf<double>;
    gathered_.first_column = {reinterpret_cast<const char*>(cells_.data()),
                              x.cols * kSizeOf<double>, kDTypeOf<double>};
    request_.values = values_.view();
    request_.labels = labels_.view();
    worker_ = (*first)->start(gathered_, request_, failed_again_);
  }

  void add(Index row) {
    read_rows(x_, row, 1, &cells_[count() * x_.cols]);
    rows_.push_back(row);
    if (count() == capacity_) flush();
  }

  void finish() {
    flush();
    if (next_) next_->finish();
  }

 private:
  void flush() {
    worker_->score(0, count());
    worker_->finish();
    for (Index i = 0; i < count(); ++i) {
      values_.copy_row(i, rows_[i]);
      labels_.copy_row(i, rows_[i]);
    }
    if (!failed_again_.empty() && !next_ && later_ != last_) {
      next_ = std::make_unique<Rescorer>(later_, last_, x_, real_request_, failed_);
    }
    for (const Index i : failed_again_) next_ ? next_->add(rows_[i]) : failed_.push_back(rows_[i]);
    failed_again_.clear();
    rows_.clear();
  }

  static Index capacity(const Matrix& x, const Request& request) {
    const Index row_bytes = (x.cols + request.values.cols) * kSizeOf<double> +
                            request.labels.cols * request.labels.item_size;
    const Index tiles = kLargestBlockBytes / (row_bytes * kTileRows<float>);
    return std::min(x.rows, std::clamp<Index>(tiles, 1, 4) * kTileRows<float>);
  }

  Index count() const { return static_cast<Index>(rows_.size()); }

  const Stages later_, last_;
  const Matrix& x_;
  const Request& real_request_;
  std::vector<Index>& failed_;
  const Index capacity_;
  Buffer<double> cells_;
  SpareOutput values_, labels_;
  Matrix gathered_;
  Request request_;
  std::vector<Index> rows_, failed_again_;
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<Rescorer> next_;
};

}  // namespace

// Each part is started when it is first needed, which keeps a call on a few rows short.
class Screen::ScreenWorker final : public Worker {
 public:
  ScreenWorker(const Screen& screen, const Matrix& x, const Request& request,
               std::vector<Index>& failed)
      : screen_(screen),
        x_(x),
        request_(request),
        failed_(failed),
        precise_cycles_(screen.precise_->cycles_per_row()),
        saved_cycles_(0.6 * (precise_cycles_ - screen.quick_->cycles_per_row())),
        doubt_cycles_(precise_cycles_ + 40 + static_cast<double>(x.cols)),
        savings_(screen.savings_.load(std::memory_order_relaxed)) {}

  void score(Index begin, Index end) override {
    // Values differ in their last bits between the stages, and a row gets the same in any batch.
    if (request_.epilogue != Epilogue::labels) return static_cast<void>(sift(begin, end));
    const auto rows = static_cast<double>(end - begin);
    if (savings_ < 0) {
      if (!precise_) precise_ = screen_.precise_->start(x_, request_, failed_);
      precise_->queue = queue;
      precise_->score(begin, end);
      savings_ += kAffordableLoss * precise_cycles_ * rows;
    } else {
      savings_ += saved_cycles_ * rows - doubt_cycles_ * static_cast<double>(sift(begin, end));
      savings_ -= std::exchange(quick_->extra_cycles, 0);
      savings_ = std::min(savings_, saved_cycles_ * std::max(rows, kRememberedRows));
    }
  }

  void finish() override {
    if (rescorer_) rescorer_->finish();
    if (precise_) precise_->finish();
    screen_.savings_.store(static_cast<float>(savings_), std::memory_order_relaxed);
  }

 private:
  // Returns the number of doubtful rows.
  Index sift(Index begin, Index end) {
    if (!quick_) quick_ = screen_.quick_->start(x_, request_, doubtful_);
    doubtful_.clear();
    quick_->queue = queue;
    quick_->score(begin, end);
    quick_->finish();
    if (!doubtful_.empty() && !rescorer_) {
      rescorer_ = std::make_unique<Rescorer>(screen_.later_.begin(), screen_.later_.end(), x_,
                                             request_, failed_);
    }
    for (const Index row : doubtful_) rescorer_->add(row);
    return static_cast<Index>(doubtful_.size());
  }

  const Screen& screen_;
  const Matrix& x_;
  const Request& request_;
  std::vector<Index>& failed_;
  // For one row: its cost without the screen, what the screen saves, and what a doubt costs.
  const double precise_cycles_, saved_cycles_, doubt_cycles_;
  double savings_;
  std::vector<Index> doubtful_;
  std::unique_ptr<Worker> quick_, precise_;
  std::unique_ptr<Rescorer> rescorer_;
};

Screen::Screen(StagePtr quick, StagePtr precise)
    : quick_(std::move(quick)), precise_(std::move(precise)) {
  require(quick_->classes() == precise_->classes(), "the stages of a screen differ in classes");
  const auto* next = dynamic_cast<const Screen*>(precise_.get());
  if (next) later_ = next->later_;
  later_.insert(later_.begin(), next ? next->quick_ : precise_);
}

void Screen::check(const Matrix& x, const Request& request) const {
  require(!x.is_sparse(), "a screen needs dense rows");
  quick_->check(x, request);
  precise_->check(x, request);
}

bool Screen::may_pay(const Matrix& x) const {
  const double cycles = precise_->cycles_per_row(), saved = cycles - quick_->cycles_per_row();
  // Less than a tile saves only on reading the model.
  const double rows = x.rows < kTileRows<float> ? 3 : static_cast<double>(x.rows);
  if (rows * cycles < kStartCycles || x.rows < quick_->fewest_rows()) return false;
  return x.column(0).dtype != kDTypeOf<double> ||
         (!precise_->reads_in_place(x) && saved >= kNarrowingCycles * static_cast<double>(x.cols));
}

std::unique_ptr<Worker> Screen::start(const Matrix& x, const Request& request,
                                      std::vector<Index>& failed) const {
  const bool is_skipped =
      request.epilogue == Epilogue::labels ? !may_pay(x) : request.labels.cols > kMostPlaces;
  if (is_skipped) return precise_->start(x, request, failed);
  return std::make_unique<ScreenWorker>(*this, x, request, failed);
}

}  // namespace gaussbayes
