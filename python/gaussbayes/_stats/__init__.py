"""The statistics: every decision that both back ends share. Nothing here imports scikit-learn."""
