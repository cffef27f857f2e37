"""Export a model of handwritten digits to ONNX, and score the file without gaussbayes.

Needs the `onnx` extra, and `onnxruntime`.
"""

from pathlib import Path

from onnxruntime import InferenceSession
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gaussbayes import GaussianBayesClassifier, to_onnx

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = GaussianBayesClassifier(shrinkage=0.3, shrinkage_target="spherical").fit(X_train, y_train)
Path("digits.onnx").write_bytes(to_onnx(model, dtype="float32").SerializeToString())

session = InferenceSession("digits.onnx")
labels, probabilities = session.run(None, {"X": X_test.astype("float32")})
print(f"digits.onnx gets {(labels == y_test).mean():.1%} of {len(labels)} digits right.")
