// Where the pair of two different classes stands among (0, 1), (0, 2), ..., (1, 2), ...
DEVICE count pair_of(count one, count other, count classes) {
  const count first = min(one, other), second = max(one, other);
  return first * (2 * classes - first - 3) / 2 + second - 1;
}
